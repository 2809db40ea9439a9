"""Translate raw text from stdin, one output line for each input line."""

import argparse
import shutil
import sys
import tempfile
from collections.abc import Iterator
from itertools import batched, count
from pathlib import Path

from fairseq_umt.cli.options import add_hardware_arguments, make_positive_parser
from fairseq_umt.text.hypotheses import Translation
from fairseq_umt.text.readers import decode_lines

_LINES_PER_CHUNK = 10_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model",
        type=Path,
        metavar="DIR",
        help="a run or smt directory, a checkpoint, or a Marian model",
    )
    parser.add_argument("--from", dest="source", required=True, metavar="LANG")
    parser.add_argument("--to", dest="target", required=True, metavar="LANG")
    parser.add_argument(
        "--beam",
        type=make_positive_parser(int),
        metavar="N",
        help="beam size (5; phrase-based: 100)",
    )
    parser.add_argument(
        "--n-best",
        type=make_positive_parser(int),
        metavar="N",
        help="write up to N rows for each line: line number, translation and features",
    )
    parser.add_argument(
        "--scores", action="store_true", help="append a tab and a confidence between 0 and 1"
    )
    parser.add_argument(
        "--glossary", type=Path, metavar="FILE", help="pairs of a source term and its translation"
    )
    parser.add_argument(
        "--no-sentence-split",
        dest="sentence_split",
        action="store_false",
        help="translate each line as one sentence",
    )
    parser.add_argument(
        "--line-buffered", action="store_true", help="answer each line at once, as on a terminal"
    )
    add_hardware_arguments(parser)


def main(args: argparse.Namespace) -> None:
    from fairseq_umt.generation.hybrid import load_translator

    translator = load_translator(
        args.model,
        cpu=args.cpu,
        precision=args.precision,
        glossary=args.glossary,
        sentence_split=args.sentence_split,
    )
    translator.check_direction(args.source, args.target)  # fails before any input is awaited
    if args.line_buffered or sys.stdin.isatty():
        batches = batched(decode_lines(sys.stdin.buffer, "stdin"), 1)
    else:
        batches = batched(_read_validated_stdin(), _LINES_PER_CHUNK)
    line_numbers = count(1)
    for lines in batches:
        n_best_lists = translator.translate_n_best(
            lines, args.source, args.target, args.beam, args.n_best or 1
        )
        rows = (
            _format_row(translation, line_number, args)
            for n_best, line_number in zip(n_best_lists, line_numbers, strict=False)
            for translation in n_best
        )
        sys.stdout.buffer.write("".join(f"{row}\n" for row in rows).encode())
        sys.stdout.flush()


def _format_row(translation: Translation, line_number: int, args: argparse.Namespace) -> str:
    if not (args.n_best or args.scores):
        return translation.text
    cells = [translation.text.replace("\t", " ").replace("\r", " ")]
    if args.n_best:
        cells = [str(line_number), *cells, *(f"{value:.6g}" for value in translation.features)]
    if args.scores:
        cells.append(f"{translation.confidence:.4f}")
    return "\t".join(cells)


def _read_validated_stdin() -> Iterator[str]:
    """Reads all of stdin before the first line is given, so that bad input leaves no output."""
    with tempfile.TemporaryFile() as spool:
        shutil.copyfileobj(sys.stdin.buffer, spool)
        spool.seek(0)
        for _ in decode_lines(spool, "stdin"):
            pass
        spool.seek(0)
        yield from decode_lines(spool, "stdin")
