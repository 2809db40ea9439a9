"""Train a translator from raw text. The same command resumes an interrupted run."""

import argparse
from pathlib import Path

from fairseq_umt.cli import options, pipelines
from fairseq_umt.nn.config import PRESETS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_text_arguments(parser)
    options.add_dictionary_argument(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="output directory")
    parser.add_argument(
        "--minutes",
        type=options.make_positive_parser(float),
        metavar="N",
        help="time for the whole run (default: by the text's size)",
    )
    parser.add_argument("--arch", choices=PRESETS, help="default: by the text, hardware and time")
    parser.add_argument(
        "--pretrain",
        action="store_true",
        help="pretrain a masked LM even if the word mapping works",
    )
    parser.add_argument(
        "--no-word-by-word",
        dest="word_by_word",
        action="store_false",
        help="pretrain instead of mapping words",
    )
    parser.add_argument(
        "--smt",
        action=argparse.BooleanOptionalAction,
        help="start from a phrase-based system's translations (default: if there is time)",
    )
    parser.add_argument(
        "--mine",
        type=options.make_positive_parser(float),
        nargs="?",
        const=0.02,
        metavar="FRACTION",
        help="midway, mine pairs from this fraction of the smaller corpus to train on (0.02)",
    )
    parser.add_argument("--seed", type=options.make_positive_parser(int), default=1)
    options.add_hardware_arguments(parser)
    pipelines.add_verbose_argument(parser)


def main(args: argparse.Namespace) -> None:
    from fairseq_umt.pipelines.run import train_translator
    from fairseq_umt.pipelines.run_config import RunConfig

    pipelines.set_log_level(args)
    config = RunConfig(
        options.collect_raw_texts(args),
        dictionary=args.dictionary,
        minutes=args.minutes,
        vocab_size=args.vocab_size,
        arch=args.arch,
        pretrain=args.pretrain,
        word_by_word=args.word_by_word,
        smt=args.smt,
        mined_fraction=args.mine,
        seed=args.seed,
        cpu=args.cpu,
        precision=args.precision,
    )
    translator = train_translator(config, args.out)
    source, target, *_ = dict.fromkeys(name for text in config.texts for name in text.files)
    example = "translate", args.out, "--from", source, "--to", target
    pipelines.print_result("translator", translator, *example)
