"""The reader of users' corpora, in every format and for every command."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import repeat, zip_longest
from operator import itemgetter
from pathlib import Path

from fairseq_umt.errors import InputError
from fairseq_umt.text.columns import ColumnSelector
from fairseq_umt.text.formats import (
    RECORD_FORMATS,
    get_extension_format,
    has_bucc_ids,
    reject_structured_text,
)
from fairseq_umt.text.readers import normalize_text, peek_head, read_lines
from fairseq_umt.text.records import Record, read_jsonl, read_parquet, read_tmx
from fairseq_umt.text.sentences import find_sentences
from fairseq_umt.text.tables import COMMON_COLUMN_NAMES, read_table

Entry = tuple[str | None, str]  # the id, or `None` if the file has no ids, and the text

_ID_AND_TEXT = re.compile(r"(\S+)\t(.*)", re.DOTALL)
_MAX_SAMPLED_ROW_LENGTH = 1000  # so that a few very long rows do not make a file one of paragraphs


@dataclass(frozen=True)
class CorpusFile:
    """One text in the file `path`.

    A file of records can hold several aligned texts. `languages` has an item for each, which is
    `None` if unknown; `columns` has a name or number for each, or is empty; `side` indexes both.
    """

    path: Path
    format: str = "auto"
    columns: tuple[str, ...] = ()
    languages: tuple[str | None, ...] = (None,)
    side: int = 0

    def __str__(self) -> str:
        return str(self.path)

    @property
    def resolved_format(self) -> str:
        """`format`, or if that is `auto`, the format that the file's extension names."""
        return get_extension_format(self.path) if self.format == "auto" else self.format

    @property
    def identity(self) -> list[object]:
        """The settings that determine the text, besides the file's bytes, as a JSON value."""
        if self.resolved_format not in RECORD_FORMATS:
            return [self.resolved_format]
        return [self.resolved_format, list(self.columns or self.languages), self.side]


def to_corpus_file(file: CorpusFile | Path, language: str | None = None) -> CorpusFile:
    """Returns `file`, with `language` and the default settings if it is a path."""
    return file if isinstance(file, CorpusFile) else CorpusFile(file, languages=(language,))


def read_entries(file: CorpusFile | Path, split_paragraphs: bool = False) -> Iterator[Entry]:
    """Returns the id and the raw text of each row. A missing or empty file raises immediately.

    With `split_paragraphs`, a file of paragraphs gives an entry for each sentence. That is a file
    in the `paragraphs` format, or one whose first rows mostly have several sentences.
    """
    file = to_corpus_file(file)
    format_name = file.resolved_format
    if format_name in RECORD_FORMATS:
        entries = _read_record_entries(file)
    else:
        head, lines = peek_head(read_lines(file.path))
        _require_rows(file, head)
        if format_name == "bucc" or (format_name != "plain" and has_bucc_ids(head)):
            return _split_ids(file, head, lines)
        if format_name != "plain":
            reject_structured_text(file.path, head)
        entries = zip(repeat(None), lines)
    if not split_paragraphs or format_name == "plain":
        return entries
    language = file.languages[file.side] or "en"
    head_entries, entries = peek_head(entries)
    if format_name == "paragraphs" or _has_paragraphs(head_entries, language):
        return (
            (id_, text[start:end])
            for id_, text in entries
            for start, end in find_sentences(text, language)
        )
    return entries


def read_texts(file: CorpusFile | Path) -> Iterator[str]:
    """Returns the raw text of each row, including blank rows."""
    return map(itemgetter(1), read_entries(file))


def read_sentences(file: CorpusFile | Path) -> Iterator[str]:
    """Yields the normalized, non-empty sentences of a monolingual file, splitting paragraphs."""
    return (line for (line,) in read_aligned([file], split_paragraphs=True) if line)


def read_aligned(
    files: Sequence[CorpusFile | Path], normalize: bool = True, split_paragraphs: bool = False
) -> Iterator[tuple[str, ...]]:
    """Yields the rows of parallel `files`, without the blank rows at their end.

    Without `normalize`, only trailing whitespace is removed.
    `split_paragraphs` is for a single file; see `read_entries`.
    """
    sides = [map(itemgetter(1), read_entries(file, split_paragraphs)) for file in files]
    clean_line = normalize_text if normalize else str.rstrip
    blank_row_count = 0
    has_text = False
    for index, row in enumerate(zip_longest(*(map(clean_line, side) for side in sides))):
        if not any(row):
            blank_row_count += 1
            continue
        if None in row:
            shorter = files[row.index(None)]
            longer = next(file for file, line in zip(files, row, strict=True) if line)
            raise InputError(
                f"{shorter} and {longer} differ in length: the second has a line {index + 1} and "
                "the first does not; parallel files need one line for each sentence pair"
            )
        if blank_row_count:
            yield from repeat(("",) * len(files), blank_row_count)
        blank_row_count, has_text = 0, True
        yield row
    if not has_text:
        raise InputError(f"{files[0]}: the file is empty")


def _require_rows(file: CorpusFile, head: Sequence[object]) -> None:
    if not any(row != {} for row in head):
        raise InputError(f"{file}: the file is empty")


def _split_ids(file: CorpusFile, head: Sequence[str], lines: Iterator[str]) -> Iterator[Entry]:
    """Reads `id<TAB>text` lines. The first is a header if, unlike the next, its id has no digit."""
    first_id, *next_ids = (line.split("\t")[0] for line in head[:2])
    has_header = first_id.casefold() in COMMON_COLUMN_NAMES or (
        "\t" in head[0] and not re.search(r"\d", first_id) and re.search(r"\d", "".join(next_ids))
    )
    for line_number, line in enumerate(lines, 1):
        if line_number == 1 and has_header:
            continue
        if match := _ID_AND_TEXT.fullmatch(line):
            yield match[1], match[2]
        elif not line.strip():
            yield "", ""
        else:
            raise InputError(f"{file}: line {line_number} is not an id, a tab and a sentence")


def _read_records(file: CorpusFile) -> Iterator[Record]:
    column_names = [*file.columns, *filter(None, file.languages)]
    match file.resolved_format:
        case "jsonl":
            return read_jsonl(file.path)
        case "parquet":
            return read_parquet(file.path)
        case "tmx":
            return read_tmx(file.path, column_names)
        case format_name:
            return read_table(file.path, format_name == "tsv", column_names)


def _read_record_entries(file: CorpusFile) -> Iterator[Entry]:
    if len(file.languages) > 1 and file.path.exists() and not file.path.is_file():
        raise InputError(f"{file}: must be a regular file, because it is read once for each side")
    head, records = peek_head(_read_records(file))
    _require_rows(file, head)
    selector = ColumnSelector(file.path, head)
    columns = [*map(selector.find_column, file.columns)]
    columns = columns or selector.select_default_columns(file.languages)
    id_column = selector.find_id_column(columns)
    if (
        file.resolved_format == "tmx"
    ):  # the units of a multilingual memory need not have every language
        records = (record for record in records if all(column in record for column in columns))

    def get_text(record: Record, column: str, row_number: int) -> str:
        value = record.get(column)
        if isinstance(value, list | bytes):
            raise InputError(
                f"{file}: column {column!r} must be text, but row {row_number} has {value!r:.60}"
            )
        return "" if value is None else str(value)

    return (
        (
            normalize_text(get_text(record, id_column, row_number)) if id_column else None,
            get_text(record, columns[file.side], row_number),
        )
        for row_number, record in enumerate(records, 1)
    )


def _has_paragraphs(head: Sequence[Entry], language: str) -> bool:
    """Whether rows with several sentences hold most of the characters of `head`."""
    texts = [text[:_MAX_SAMPLED_ROW_LENGTH] for _, text in head]
    paragraphs = (text for text in texts if len([*find_sentences(text, language)]) > 1)
    return sum(map(len, paragraphs)) > sum(map(len, texts)) / 2
