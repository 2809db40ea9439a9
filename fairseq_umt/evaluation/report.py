"""Writes an HTML evaluation report, and a CSV sheet for blind human rating."""

import base64
import csv
import io
import json
import random
import re
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from pathlib import Path

from fairseq_umt.errors import InputError
from fairseq_umt.evaluation.plots import create_axes
from fairseq_umt.evaluation.translation import SystemEvaluation, build_summary_table
from fairseq_umt.storage.atomic import atomic_write
from fairseq_umt.text.readers import read_lines

_MAX_MISSING_ENTITY_LINES = 20
_LOG_RECORD = re.compile(r"\| (train_inner|valid) \| (\{.*\})")
_CURVES = {"loss": ("loss", "valid_loss"), "validation score": ("valid_bleu", "valid_round_trip")}
_FORMULA_START = re.compile(r"""(^|;)(?=[\s"]*[-=+@－＝＋＠])""")
_HEAD = """<!doctype html>
<html lang="en"><meta charset="utf-8"><title>Translation report</title>
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { font: 15px/1.4 system-ui, sans-serif; margin: 2em }
table { border-collapse: collapse; margin-bottom: 1em }
th, td { border-bottom: 1px solid #ccc; padding: .3em .8em; text-align: start; vertical-align: top }
td:not(:first-child) { overflow-wrap: anywhere }
img { max-width: 100%; width: 34em }
</style>
<h1>Translation report</h1>
"""

SystemOutputs = Mapping[str, Sequence[str]]


def write_report(
    sources: Sequence[str],
    references: Sequence[str],
    systems: SystemOutputs,
    evaluations: Mapping[str, SystemEvaluation],
    signatures: Mapping[str, str],
    logs: Sequence[Path],
    output_path: Path,
) -> None:
    """Writes one self-contained page: scores, curves from training `logs`, and all translations."""
    sections = [_HEAD, _render_table(build_summary_table(evaluations))]
    sections += [
        f"<p><code>{escape(f'{name}|{signature}')}</code></p>"
        for name, signature in signatures.items()
    ]
    for log in logs:
        sections += [f"<h2>Training: {escape(str(log))}</h2>", *_render_curves(log)]
    for name, evaluation in evaluations.items():
        rows = [
            [str(line + 1), ", ".join(missing), sources[line], systems[name][line]]
            for line, missing in evaluation.missing_entities[:_MAX_MISSING_ENTITY_LINES]
        ]
        if rows:
            sections.append(f"<h2>Names and numbers that {escape(name)} loses</h2>")
            sections.append(_render_table([["line", "lost", "source", "translation"], *rows]))
    lines = enumerate(zip(sources, references, *systems.values(), strict=True), 1)
    sections.append("<h2>Side by side</h2>")
    sections.append(
        _render_table(
            [
                ["line", "source", "reference", *systems],
                *([str(number), *row] for number, row in lines),
            ]
        )
    )
    with atomic_write(output_path) as file:
        file.write_bytes("\n".join(sections).encode())


def _render_table(rows: Sequence[Sequence[str]]) -> str:
    def render_row(cells: Sequence[str], tag: str) -> str:
        return "<tr>" + "".join(f'<{tag} dir="auto">{escape(cell)}</{tag}>' for cell in cells)

    return "\n".join(
        [
            "<table>",
            render_row(rows[0], "th"),
            *(render_row(cells, "td") for cells in rows[1:]),
            "</table>",
        ]
    )


def _render_curves(log: Path) -> Iterable[str]:
    try:
        entries = [
            json.loads(match[2]) for line in read_lines(log) if (match := _LOG_RECORD.search(line))
        ]
    except json.JSONDecodeError:
        entries = []
    if not entries:
        raise InputError(f"{log}: must be a log of fairseq-train with --log-format json")
    for title, names in _CURVES.items():
        axes = create_axes()
        for name in names:
            points = [
                (float(entry.get("num_updates") or entry["valid_num_updates"]), float(entry[name]))
                for entry in entries
                if name in entry
            ]
            if points:
                axes.plot(*zip(*points, strict=True), ".-", label=name)
        if axes.lines:
            axes.set(xlabel="updates", ylabel=title)
            axes.legend()
            image = io.BytesIO()
            axes.get_figure().savefig(image, format="png")  # type: ignore[union-attr]
            encoded = base64.b64encode(image.getvalue()).decode()
            yield f'<img alt="{title}" src="data:image/png;base64,{encoded}">'


def write_rating_sheet(
    sources: Sequence[str],
    systems: SystemOutputs,
    line_count: int,
    output_path: Path,
    key_path: Path,
) -> None:
    """Writes each system's translations of `line_count` random lines, shuffled and unlabeled.

    The file `key_path` maps each item to its system and line number.
    """
    generator = random.Random(0)
    nonempty_indices = [line for line, source in enumerate(sources) if source]
    items = [
        (line, name)
        for line in generator.sample(nonempty_indices, min(line_count, len(nonempty_indices)))
        for name in systems
    ]
    generator.shuffle(items)
    tables = {
        output_path: [
            ["item", "source", "translation", "fluency (1-5)", "adequacy (1-5)"],
            *(
                [str(item), sources[line], systems[name][line], "", ""]
                for item, (line, name) in enumerate(items, 1)
            ),
        ],
        key_path: [
            ["item", "system", "line"],
            *([str(item), name, str(line + 1)] for item, (line, name) in enumerate(items, 1)),
        ],
    }
    for path, rows in tables.items():
        # The byte-order mark tells Excel that this is UTF-8.
        with (
            atomic_write(path) as temp_path,
            open(temp_path, "w", encoding="utf-8-sig", newline="") as file,
        ):
            csv.writer(file, quoting=csv.QUOTE_ALL).writerows(
                [*map(_escape_formulas, row)] for row in rows
            )


def _escape_formulas(cell: str) -> str:
    """Also escapes after semicolons, which a spreadsheet may take for the delimiter."""
    return _FORMULA_START.sub(r"\1'", cell)
