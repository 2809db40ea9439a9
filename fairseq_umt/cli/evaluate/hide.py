"""Build a mining benchmark by mixing parallel sentences into monolingual text."""

import argparse
from pathlib import Path

from fairseq_umt.cli.corpus_options import add_format_arguments, resolve_corpus_files
from fairseq_umt.cli.options import (
    make_positive_parser,
    parse_language_file,
    parse_language_file_pair,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--parallel", type=parse_language_file_pair, required=True, metavar="LANG=FILE,LANG=FILE"
    )
    parser.add_argument(
        "--mono", type=parse_language_file, action="append", required=True, metavar="LANG=FILE"
    )
    parser.add_argument(
        "--one-in",
        type=make_positive_parser(int),
        default=40,
        metavar="N",
        help="monolingual sentences per gold pair (40)",
    )
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="output directory")
    add_format_arguments(parser)


def main(args: argparse.Namespace) -> None:
    from fairseq_umt.evaluation.mining_benchmark import build_mining_benchmark
    from fairseq_umt.storage.atomic import reserve_output_directory

    mono = {language: path for files in args.mono for language, path in files.items()}
    languages = [*args.parallel, *mono]
    files = resolve_corpus_files(args, [*args.parallel.values(), *mono.values()], languages)
    entries = list(zip(languages, files, strict=True))
    with reserve_output_directory(args.out):
        pair_count = build_mining_benchmark(
            dict(entries[:2]), dict(entries[2:]), args.one_in, args.seed, args.out
        )
    print(f"{args.out}: {pair_count:,} pairs hidden")
