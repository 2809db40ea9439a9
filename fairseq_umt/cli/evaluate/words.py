"""Word translation precision of mapped vectors, and how isomorphic their spaces are."""

import argparse
from pathlib import Path

from fairseq_umt.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", type=Path, metavar="SRC.vec")
    parser.add_argument("target", type=Path, metavar="TGT.vec")
    parser.add_argument(
        "dictionary",
        type=Path,
        metavar="DICTIONARY",
        help="a source word and a translation on each line",
    )
    parser.add_argument("--retrieval", choices=["csls", "nearest"], default="csls")
    parser.add_argument(
        "--words",
        type=options.make_positive_parser(int),
        default=200_000,
        metavar="N",
        help="max words to read from each file (200,000)",
    )


def main(args: argparse.Namespace) -> None:
    from fairseq_umt.embeddings.word.dictionary import read_word_pairs
    from fairseq_umt.embeddings.word.files import read_spaces
    from fairseq_umt.evaluation.words import RANKS, evaluate_word_translation

    dictionary = read_word_pairs(args.dictionary)
    source, target = (
        space.select_single_words() for space in read_spaces(args.source, args.target, args.words)
    )
    scores = evaluate_word_translation(source, target, dictionary, args.retrieval)
    for rank, precision in zip(RANKS, scores.precisions, strict=True):
        print(f"{f'P@{rank}':13}{precision:.1f}")
    print(f"{'coverage':13}{scores.coverage:.1f}% ({scores.word_count:,} words)")
    print(f"{'isomorphism':13}{scores.isomorphism:.3f}")
