"""Add word-by-word translations to a prepared dataset, as synthetic pairs."""

import argparse
from pathlib import Path

from fairseq_umt.cli.options import add_dictionary_argument


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path, metavar="DATA", help="a directory created by prepare")
    add_dictionary_argument(parser)


def main(args: argparse.Namespace) -> None:
    from fairseq_umt.data.dataset import MANIFEST_FILE, PreparedDataset
    from fairseq_umt.pipelines.word_by_word import add_word_by_word_pairs
    from fairseq_umt.storage.atomic import lock_output

    PreparedDataset.open(args.data)  # rejects any other path before a lock file is created in it
    with lock_output(args.data / MANIFEST_FILE):
        add_word_by_word_pairs(PreparedDataset.open(args.data), args.dictionary)
