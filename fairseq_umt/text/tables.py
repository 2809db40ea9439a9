"""Delimited tables, as scripts and spreadsheets save them."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

from fairseq_umt.errors import InputError
from fairseq_umt.text.readers import MAX_LINE_BYTES, peek_head, read_lines

COMMON_COLUMN_NAMES = {"id", "text", "sentence", "source", "target", "src", "tgt", "reference"}

_DELIMITERS = "\t;,"
_QUOTED_TSV_CELL = re.compile(r'(?<![^\t\n])"(?:[^"]|"")*+"(?![^\t\n])')
_NUMBER = re.compile(r"[-+]?[\d.,]+")
_MAX_TITLE_ROWS = 10

csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))


def find_delimiter(head: Sequence[str]) -> str | None:
    """Returns the delimiter that splits most rows of `head` into equally many cells, if any."""

    def compute_consistency(delimiter: str) -> float:
        rows = [cells for _, cells in _parse_csv(head, delimiter) if "".join(cells).strip()]
        counts = Counter(len(cells) for cells in rows if len(cells) > 1)
        return max(counts.values(), default=0) / max(len(rows), 1)

    delimiter = max(_DELIMITERS, key=compute_consistency)
    return delimiter if compute_consistency(delimiter) >= 0.5 else None


def split_line(line: str, delimiter: str) -> list[str]:
    """Returns the cells of one line, with quoted cells unquoted."""
    if delimiter == "\t":  # raw text is common here, and its quotation marks need not be balanced
        return [_unquote_cell(cell) for cell in line.split("\t")]
    return next(_parse_csv([line], delimiter))[1]


def iter_line_splits(line: str) -> Iterator[list[str]]:
    """Yields the non-empty cells of `line` for each delimiter that it may have."""
    for delimiter in "\t" if "\t" in line else ";, ":
        yield [cell.strip() for cell in split_line(line, delimiter) if cell.strip()]


def read_table(path: Path, is_tsv: bool, column_names: Collection[str]) -> Iterator[dict[str, str]]:
    """Yields each row of a TSV or CSV file, keyed by column name or else by 1-based number.

    A row with one of `column_names` or of the common names is the header. Title rows above the
    table are skipped, as are empty rows unless there is only one column.
    """
    head, lines = peek_head(read_lines(path))
    delimiter = "\t" if is_tsv else find_delimiter(head) or ","
    if delimiter == "\t" and not _uses_quoting(head):
        rows = enumerate(map(_split_raw_tsv, lines), 1)
    else:
        rows = _parse_csv(lines, delimiter, path)  # type: ignore[assignment]
    head_rows, all_rows = peek_head(rows)
    first_line_number, names = _find_header(head_rows, column_names)
    for line_number, cells in all_rows:
        if line_number < first_line_number or (len(names) > 1 and not _count_values(cells)):
            continue
        if _count_values(cells[len(names) :]):
            raise InputError(
                f"{path}: line {line_number} has {len(cells)} columns, but the table has "
                f"{len(names)}; quote cells that contain {delimiter!r}"
            )
        yield dict(zip(names, cells, strict=False))


def _parse_csv(
    lines: Iterable[str], delimiter: str, path: Path | None = None
) -> Iterator[tuple[int, list[str]]]:
    """Yields each row's first line number and cells. Bad quoting raises if `path` is given."""
    reader = csv.reader(
        (line.replace("\r", " ") + "\n" for line in lines),
        delimiter=delimiter,
        skipinitialspace=True,
        strict=path is not None,
    )
    line_number = 1
    try:
        for cells in reader:
            yield line_number, cells
            line_number = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}: line {line_number} has invalid quoting ({error})") from None


def _uses_quoting(head: Sequence[str]) -> bool:
    """Whether the tab-separated lines `head` have quotation marks, and only around whole cells."""
    remainder, quoted_count = _QUOTED_TSV_CELL.subn("", "\n".join(head))
    return quoted_count > 0 and '"' not in remainder


def _split_raw_tsv(line: str) -> list[str]:
    """Keeps quotation marks as text, unless they are doubled as a spreadsheet escapes them."""
    return [_unquote_cell(cell) if '""' in cell else cell for cell in line.split("\t")]


def _unquote_cell(cell: str) -> str:
    return cell[1:-1].replace('""', '"') if _QUOTED_TSV_CELL.fullmatch(cell) else cell


def _count_values(cells: Sequence[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def _find_header(
    head: Sequence[tuple[int, list[str]]], column_names: Collection[str]
) -> tuple[int, list[str]]:
    """Returns the line number at which the data starts, and the column names."""
    rows = [(line_number, cells) for line_number, cells in head if _count_values(cells)]
    lengths = Counter(len(cells) for _, cells in rows)
    column_count = max(lengths, key=lambda length: (lengths[length], length), default=1)
    numbers = [str(number) for number in range(1, column_count + 1)]
    first_line_number = 1
    for index, (line_number, cells) in enumerate(rows[:_MAX_TITLE_ROWS]):
        is_title = _count_values(cells) == 1 and column_count > 1
        if not is_title and _is_header(cells, [row for _, row in rows[index + 1 :]], column_names):
            names: list[str] = []
            for number, cell in enumerate(map(str.strip, cells), 1):
                names.append(cell if cell and cell not in names else str(number))
            return line_number + 1, names + numbers[len(names) :]
        if not is_title:
            break
        precedes_empty_row = index + 1 < len(rows) and rows[index + 1][0] > line_number + 1
        if len(cells) < column_count or precedes_empty_row:
            first_line_number = line_number + 1
    return first_line_number, numbers


def _is_header(
    cells: Sequence[str], later_rows: Sequence[Sequence[str]], column_names: Collection[str]
) -> bool:
    values = {cell.strip().casefold() for cell in cells}
    if any(map(_NUMBER.fullmatch, values)):
        return False
    # A first column of numbers shows that a row without one is the header.
    is_numbered = {_NUMBER.fullmatch(row[0]) is not None for row in later_rows} == {True}
    words = {word for value in values if " " not in value for word in value.split("_")}
    names = COMMON_COLUMN_NAMES | {name.casefold() for name in column_names}
    return (is_numbered and len(cells) > 1) or not names.isdisjoint(values | words)
