"""Find parallel sentences in two monolingual corpora."""

import argparse
from pathlib import Path

from fairseq_umt.cli import mining_options, options
from fairseq_umt.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    mining_options.add_arguments(parser)
    parser.add_argument(
        "--out", type=Path, metavar="PAIRS.tsv", help="score, source and target, best first"
    )
    parser.add_argument(
        "--aligned",
        type=Path,
        nargs=2,
        default=[],
        metavar="FILE",
        help="the pairs as two files for prepare",
    )
    parser.add_argument(
        "--retrieval", choices=["forward", "backward", "intersection", "max"], default="max"
    )
    parser.add_argument(
        "--coverage-penalty",
        type=options.parse_weight,
        metavar="X",
        help="weight of the penalty for tokens without a match in the other sentence (0)",
    )
    parser.add_argument("--threshold", type=float, metavar="X", help="keep scores above this")
    parser.add_argument(
        "--ceiling",
        type=float,
        metavar="X",
        help="drop scores above this, which are often boilerplate",
    )
    parser.add_argument(
        "--max-copied",
        type=float,
        metavar="FRACTION",
        help="drop pairs with a larger fraction of words in common",
    )
    parser.add_argument(
        "--max-length-ratio",
        type=float,
        metavar="X",
        help="drop pairs with a larger ratio of character counts",
    )


def main(args: argparse.Namespace) -> None:
    from fairseq_umt.mining.corpus import write_pairs
    from fairseq_umt.mining.miner import PairFilter, mine_pairs
    from fairseq_umt.storage.shards import open_shard_store

    outputs = [*filter(None, [args.out, *args.aligned])]
    if not outputs:
        raise InputError("give --out PAIRS.tsv or --aligned FILE FILE")
    config = mining_options.build_mining_config(args)
    filters = PairFilter(args.threshold, args.ceiling, args.max_copied, args.max_length_ratio)
    with open_shard_store(outputs, mining_options.list_inputs(args), args.overwrite) as shards:
        corpora = mining_options.read_corpora(args, split_paragraphs=not args.vectors)
        pairs = mine_pairs(*config.build_search(corpora, shards), args.retrieval, filters)
        if shards.is_main_process:
            pair_count = write_pairs(pairs, corpora, args.ids, args.out, args.aligned)
            mining_options.log_pair_count(pair_count)
