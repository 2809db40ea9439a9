"""BLEU, chrF and chrF++ with significance, the recall of names and numbers, and the copy rate."""

import argparse
import json
from pathlib import Path

from fairseq_umt.cli import corpus_options, options
from fairseq_umt.errors import InputError

_MAX_MISSING_ENTITY_LINES = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", type=Path, metavar="SRC")
    parser.add_argument("reference", type=Path, metavar="REF")
    parser.add_argument(
        "outputs", type=Path, nargs="+", metavar="OUTPUT", help="each is compared with the first"
    )
    parser.add_argument(
        "--tokenizer",
        metavar="NAME",
        help="sacreBLEU's tokenizer, such as 13a, intl, zh or char (default: by REF's language)",
    )
    parser.add_argument("--lowercase", action="store_true", help="ignore case in BLEU and chrF")
    parser.add_argument("--json", action="store_true", help="print the results as JSON")
    parser.add_argument("--report", type=Path, metavar="X.html", help="write an HTML report")
    parser.add_argument(
        "--log",
        type=Path,
        nargs="+",
        default=[],
        metavar="FILE",
        help="training logs to plot in the report",
    )
    parser.add_argument(
        "--ratings", type=Path, metavar="X.csv", help="write a blind rating sheet, and X.key.csv"
    )
    parser.add_argument(
        "--rated-lines",
        type=options.make_positive_parser(int),
        default=100,
        metavar="N",
        help="source lines in the rating sheet (100)",
    )
    corpus_options.add_format_arguments(parser)
    options.add_overwrite_argument(parser)


def main(args: argparse.Namespace) -> None:
    from fairseq_umt.storage.atomic import reserve_output_files

    key_path = args.ratings.with_suffix(".key.csv") if args.ratings else None
    inputs = [args.source, args.reference, *args.outputs, *args.log]
    with reserve_output_files([args.report, args.ratings, key_path], inputs, args.overwrite):
        _evaluate(args, key_path)


def _evaluate(args: argparse.Namespace, key_path: Path | None) -> None:
    from fairseq_umt.evaluation.translation import build_summary_table, evaluate_systems
    from fairseq_umt.text.corpus_reader import read_aligned
    from fairseq_umt.text.metrics import select_bleu_tokenizer

    for path in args.outputs:
        if args.outputs.count(path) > 1:
            raise InputError(f"{path}: give each output once")
    files = corpus_options.resolve_corpus_files(args, [args.source, args.reference, *args.outputs])
    sources, references, *outputs = zip(*read_aligned(files, normalize=False), strict=True)
    language = args.reference.suffix.removeprefix(".")  # as in test.zh
    tokenizer = args.tokenizer or select_bleu_tokenizer(language, references)
    systems = dict(zip(map(str, args.outputs), outputs, strict=True))
    evaluations, signatures = evaluate_systems(
        sources, references, systems, tokenizer, args.lowercase
    )

    if args.json:
        results = {name: evaluation.to_json() for name, evaluation in evaluations.items()}
        print(json.dumps({"systems": results, "signatures": signatures}, indent=1))
    else:
        rows = build_summary_table(evaluations)
        column_widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            print("  ".join(map(str.ljust, row, column_widths)).rstrip())
        for name, signature in signatures.items():
            print(f"{name}|{signature}")
        for name, evaluation in evaluations.items():
            for index, missing in evaluation.missing_entities[:_MAX_MISSING_ENTITY_LINES]:
                print(f"{name}: line {index + 1} loses {', '.join(missing)}")
    if args.report or args.ratings:
        from fairseq_umt.evaluation.report import write_rating_sheet, write_report

        if args.report:
            write_report(
                sources, references, systems, evaluations, signatures, args.log, args.report
            )
        if key_path:
            write_rating_sheet(sources, systems, args.rated_lines, args.ratings, key_path)
