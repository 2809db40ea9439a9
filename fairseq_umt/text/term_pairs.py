"""Reads bilingual word lists and glossaries."""

import re
from collections.abc import Iterator
from pathlib import Path

from fairseq_umt.errors import InputError
from fairseq_umt.text.corpus_reader import CorpusFile, read_aligned
from fairseq_umt.text.formats import get_extension_format
from fairseq_umt.text.readers import normalize_text, peek_head, read_lines
from fairseq_umt.text.tables import (
    COMMON_COLUMN_NAMES,
    find_delimiter,
    iter_line_splits,
    split_line,
)


def read_term_pairs(path: Path) -> list[tuple[str, str]]:
    """Returns the normalized pairs of terms in `path`, with their case preserved.

    A line has two terms, separated by a tab, semicolon, comma or space. In a table, a leading
    column of numbers and any columns after the terms are ignored, and so are rows that lack a
    term, a title, a header and `#` comments. JSON Lines, Parquet and TMX need two text columns.
    """
    if get_extension_format(path) in ("jsonl", "parquet", "tmx"):
        sides = [CorpusFile(path, languages=(None, None), side=side) for side in range(2)]
        return [(source, target) for source, target in read_aligned(sides) if source and target]
    head, lines = peek_head(read_lines(path))
    head = [line for line in head if not line.startswith("#")]
    delimiter = find_delimiter(head)
    first_column = _find_first_term_column(head, delimiter) if delimiter else 0
    has_extra_columns = any(len(next(iter_line_splits(line))) > 2 for line in head)
    pairs: list[tuple[str, str]] = []
    for line_number, line in _join_multiline_rows(lines, delimiter, path):
        if line.lstrip().startswith("#") or not normalize_text(line).strip(',;" '):
            continue
        is_table_row = delimiter == "\t" or "\t" not in line or '"' in line
        cells = split_line(line, delimiter) if delimiter and is_table_row else []
        terms = cells[first_column : first_column + 2]
        if len(terms) < 2 or (delimiter == "\t" and not has_extra_columns):  # tabs may repeat
            terms = next((split for split in iter_line_splits(line) if len(split) == 2), terms)
        if len(terms) < 2:
            if delimiter and not pairs:  # a title
                continue
            raise InputError(
                f"{path}: line {line_number} is not two words separated by a tab, comma, "
                "semicolon or space"
            )
        source, target = map(normalize_text, terms)
        is_header = not pairs and _is_header(source, target)
        if source and target and not is_header:
            pairs.append((source, target))
    if not pairs:
        raise InputError(f"{path}: the file is empty or has no word pairs")
    return pairs


def _join_multiline_rows(
    lines: Iterator[str], delimiter: str | None, path: Path
) -> Iterator[tuple[int, str]]:
    """Yields each row and its line number. In CSV, a quoted cell may continue on later lines."""
    numbered_lines = enumerate(lines, 1)
    for line_number, row in numbered_lines:
        if delimiter in (",", ";") and row.count('"') % 2 and re.search(f'(^|{delimiter})"', row):
            for _, line in numbered_lines:
                row += f" {line}"
                if line.count('"') % 2:
                    break
            else:
                raise InputError(f"{path}: line {line_number} has an unclosed quotation mark")
        yield line_number, row


def _find_first_term_column(head: list[str], delimiter: str) -> int:
    rows = [cells for line in head if len(cells := split_line(line, delimiter)) > 1]
    numbered_rows = [
        cells for cells in rows if len(cells) > 2 and not cells[0].strip(" 0123456789")
    ]
    return 1 if len(numbered_rows) >= len(rows) / 2 else 0


def _is_header(source: str, target: str) -> bool:
    names = {source.casefold(), target.casefold()}
    return len(names) == 2 and names <= COMMON_COLUMN_NAMES | {"word", "term", "translation"}
