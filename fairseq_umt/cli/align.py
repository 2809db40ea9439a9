"""Align a child's subwords with its parent's, through word alignment of its parallel text."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds the arguments of `fairseq-umt align` to `parser`."""
    parser.add_argument("data", type=Path, metavar="DATA", help="output of `prepare --parent`")


def main(args: argparse.Namespace) -> None:
    """Writes the alignment file if it is missing, and prints its size."""
    from fairseq_umt.data.dataset import PreparedDataset
    from fairseq_umt.training.transfer.subword_alignment import LINKS_FILE, load_or_align_subwords

    alignments = load_or_align_subwords(PreparedDataset.open(args.data))
    count = sum(map(len, alignments.values()))
    print(f"{args.data / LINKS_FILE}: {count:,} links for {len(alignments):,} subwords")
