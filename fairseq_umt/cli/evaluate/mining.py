"""Precision, recall and F1 of mined pairs against a gold list."""

import argparse
import math
from pathlib import Path

from fairseq_umt.cli import options
from fairseq_umt.errors import InputError

_FILES = "PAIRS.tsv GOLD [SRC TGT]"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files",
        type=Path,
        nargs="+",
        metavar="FILE",
        help=f"{_FILES}; the BUCC texts map ids to sentences",
    )
    threshold_group = parser.add_mutually_exclusive_group()
    threshold_group.add_argument(
        "--threshold",
        type=float,
        default=-math.inf,
        metavar="X",
        help="count scores above this (default: all)",
    )
    threshold_group.add_argument(
        "--tune-on",
        type=Path,
        nargs="+",
        metavar="FILE",
        help=f"use the best threshold of another {_FILES}",
    )
    parser.add_argument("--plot", type=Path, metavar="X.png", help="plot precision against recall")
    options.add_overwrite_argument(parser)


def main(args: argparse.Namespace) -> None:
    from fairseq_umt.storage.atomic import reserve_output_files

    with reserve_output_files([args.plot], [*args.files, *(args.tune_on or [])], args.overwrite):
        _evaluate(args)


def _evaluate(args: argparse.Namespace) -> None:
    from fairseq_umt.evaluation.mining import (
        CurvePoint,
        find_best_point,
        find_point_at_threshold,
        plot_curve,
        read_curve,
    )

    def load_curve(files: list[Path]) -> list[CurvePoint]:
        if len(files) not in (2, 4):
            raise InputError(f"expected {_FILES}, not {len(files)} files")
        return read_curve(files[0], files[1], files[2:])

    curve = load_curve(args.files)
    selected = find_point_at_threshold(
        curve,
        find_best_point(load_curve(args.tune_on)).threshold if args.tune_on else args.threshold,
    )
    print(f"{'':22}{'threshold':>11}{'pairs':>9}{'precision':>11}{'recall':>8}{'F1':>7}")
    for name, point in (("result", selected), ("best on this very set", find_best_point(curve))):
        metrics = f"{point.precision:11.1f}{point.recall:8.1f}{point.f1:7.1f}"
        print(f"{name:22}{point.threshold:11.7f}{point.pair_count:9}{metrics}")
    if args.plot:
        plot_curve(curve, selected, args.files[0].name, args.plot)
