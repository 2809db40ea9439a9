"""Build a phrase-based translator from monolingual text. The same command resumes it."""

import argparse
from pathlib import Path

from fairseq_umt.cli import corpus_options, options, pipelines


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_text_flags(parser, "mono")
    corpus_options.add_format_arguments(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="output directory")
    options.add_dictionary_argument(parser)
    for flag, help in (
        ("--vectors", "word vectors to use in place of new ones"),
        ("--lm", "an ARPA language model of lower-cased words, in place of a new one"),
    ):
        parser.add_argument(
            flag,
            type=options.parse_language_file,
            action="append",
            default=[],
            metavar="LANG=FILE",
            help=help,
        )
    positive, count = options.make_positive_parser(int), options.parse_count
    for flag, destination, parse, help in (
        ("--order", "order", positive, "order of the language models (5)"),
        ("--phrases", "max_phrases", count, "max bigrams with vectors; trigrams: half (20,000)"),
        ("--rounds", "rounds", count, "rounds of back-translation (3)"),
        ("--sentences", "sentences_per_round", positive, "per language and round (100,000)"),
    ):
        parser.add_argument(flag, dest=destination, type=parse, metavar="N", help=help)
    parser.add_argument("--no-tuning", action="store_true", help="keep the default weights")
    parser.add_argument("--cpu", action="store_true", help="leave any GPU unused")


def main(args: argparse.Namespace) -> None:
    from fairseq_umt.pipelines.smt import SmtConfig, train_smt

    config = SmtConfig(
        vectors={language: path for files in args.vectors for language, path in files.items()},
        language_models={language: path for files in args.lm for language, path in files.items()},
        dictionary=args.dictionary,
        tune_weights=not args.no_tuning,
        **options.get_provided_flags(
            args, "order", "max_phrases", "rounds", "sentences_per_round", "cpu"
        ),
    )
    source, target = train_smt(options.collect_raw_texts(args), config, args.out).languages
    example = "translate", args.out, "--from", source, "--to", target
    pipelines.print_result("translator", args.out, *example)
