"""Train a translator between two artificial languages, in a few minutes and with no network."""

import argparse
import tempfile
from pathlib import Path

from fairseq_umt.cli.options import add_hardware_arguments, make_positive_parser


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, metavar="DIR", help="keep the text and the run here")
    parser.add_argument(
        "--minutes",
        type=make_positive_parser(float),
        metavar="N",
        help="time for the run (default: 3, or more on a slow CPU)",
    )
    add_hardware_arguments(parser)


def main(args: argparse.Namespace) -> None:
    from fairseq_umt.pipelines.demo.run import run_demo

    with tempfile.TemporaryDirectory() as temp_directory:
        run_demo(args.out or Path(temp_directory), args.minutes, args.cpu, args.precision)
