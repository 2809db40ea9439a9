"""Fine-tune a multilingual encoder for mining two corpora. The same command resumes it."""

import argparse
from pathlib import Path

from fairseq_umt.cli import corpus_options, mining_options, options, pipelines


def add_arguments(parser: argparse.ArgumentParser) -> None:
    mining_options.add_corpus_arguments(parser)
    parser.add_argument(
        "--model",
        default="FacebookAI/xlm-roberta-base",
        metavar="M",
        help="a checkpoint, model directory or hub name (%(default)s)",
    )
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="output directory")
    parser.add_argument(
        "--layer",
        type=int,
        metavar="N",
        help="layer to mine with (a sentence-transformers model's output, or 2/3 of the depth)",
    )
    options.add_text_flags(parser, "mono", "synthetic", "parallel")
    for name, help in (
        ("--mlm-updates", "masked-LM updates on the corpora and any --mono text (0)"),
        ("--tlm-updates", "translation-LM updates on --synthetic and --parallel pairs (0)"),
        ("--rounds", "rounds of mining, then contrastive training on mined and given pairs (1)"),
    ):
        parser.add_argument(name, type=options.parse_count, metavar="N", help=help)
    parser.add_argument(
        "--round-updates",
        type=options.make_positive_parser(int),
        metavar="N",
        help="max updates in each round (60)",
    )
    parser.add_argument(
        "--mined-share",
        dest="mined_fraction",
        type=options.make_positive_parser(float),
        metavar="X",
        help="fraction of the smaller corpus that a round trains on (0.02)",
    )
    parser.add_argument("--seed", type=options.make_positive_parser(int))
    options.add_hardware_arguments(parser)
    pipelines.add_verbose_argument(parser)


def main(args: argparse.Namespace) -> None:
    from fairseq_umt.mining.corpus import MiningCorpus
    from fairseq_umt.pipelines.adapt import AdaptConfig, adapt_encoder

    pipelines.set_log_level(args)
    config = AdaptConfig(
        args.model,
        languages=args.langs if all(args.langs) else None,
        **options.get_provided_flags(
            args, "layer", "mlm_updates", "tlm_updates", "rounds", "round_updates"
        ),
        **options.get_provided_flags(args, "mined_fraction", "seed", "cpu", "precision"),
    )
    files, texts = options.collect_corpora(args, [args.source, args.target], args.langs)
    corpora = [MiningCorpus.read(file, split_paragraphs=True) for file in files]
    model = adapt_encoder(corpora, texts, config, args.out)
    language_flags = ["--langs", *config.languages] if config.languages else []
    inputs = args.source, args.target, *corpus_options.build_format_flags(files)
    example = "mine", *inputs, "--model", args.out, *language_flags
    pipelines.print_result("encoder", model, *example, "--out", "pairs.tsv")
