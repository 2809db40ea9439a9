"""Selects the text columns and the id column of a file of records."""

import re
from collections.abc import Sequence
from pathlib import Path

from fairseq_umt.errors import InputError
from fairseq_umt.text.records import Record

_DEFAULT_COLUMNS = ("text",), ("sentence",), ("source", "target"), ("src", "tgt")
_ID_OR_URL = re.compile(r"[\w:.,+-]*?\d[\w:.,+-]*+|https?://\S+", re.ASCII)
_LANGUAGE_CODE = re.compile(r"(.*\.)?(?!src|tgt|trg)[a-z]{2,3}([-_][A-Z]\w+)?")
_NAME_SEPARATOR = re.compile(r"[._ -]")


class ColumnSelector:
    """The columns of the file `path`, as its first records `head` show them."""

    def __init__(self, path: Path, head: Sequence[Record]) -> None:
        self._path, self._first_record = path, head[0]
        self._names = list(dict.fromkeys(name for record in head for name in record))
        self._text_names = [name for name in self._names if _is_text_column(name, head)]

    def find_column(self, column: str) -> str:
        """Returns the name of `column`, which is a name in any case or a 1-based number."""
        names = {str(number): name for number, name in enumerate(self._names, 1)}
        names |= {name.casefold(): name for name in self._names}
        if column.casefold() not in names:
            raise self._build_error(f"has no column {column!r}")
        return column if column in self._names else names[column.casefold()]

    def select_default_columns(self, languages: Sequence[str | None]) -> list[str]:
        """Returns a column for each of `languages`, or raises `InputError` if that is ambiguous.

        In order of preference: the columns named after the languages; those with a conventional
        name; or all text columns, if there are as many as `languages`.
        """
        matches = [self._find_language_column(language) for language in languages if language]
        if len({*filter(None, matches)}) == len(languages):
            return [*filter(None, matches)]
        names = {name.casefold(): name for name in self._names}
        for columns in _DEFAULT_COLUMNS:
            if len(columns) == len(languages) and names.keys() >= {*columns}:
                return [names[column] for column in columns]
        candidates = [name for name in self._text_names if name.casefold() != "id"] or self._names
        if any(matches) or (matches and any(map(_LANGUAGE_CODE.fullmatch, candidates))):
            raise self._build_error(f"has no column for each of {', '.join(map(str, languages))}")
        if len(candidates) != len(languages):
            raise self._build_error(f"has {len(candidates)} text columns, not {len(languages)}")
        return candidates

    def find_id_column(self, text_columns: Sequence[str]) -> str | None:
        """Returns the column named `id`, or else the first column if it contains no text."""
        names = [name for name in self._names if name.casefold() == "id"]
        names += [name for name in self._names[:1] if name not in self._text_names]
        return next((name for name in names if name not in text_columns), None)

    def _find_language_column(self, language: str) -> str | None:
        code = language.casefold()
        exact = [name for name in self._text_names if name.casefold().rpartition(".")[2] == code]
        primary_subtag = _NAME_SEPARATOR.split(code)[0]
        partial = [
            name
            for name in self._text_names
            if primary_subtag in _NAME_SEPARATOR.split(name.casefold())
        ]
        names = exact or partial
        return names[0] if len(names) == 1 else None

    def _build_error(self, cause: str) -> InputError:
        examples = (f"{name}={self._first_record.get(name)!r:.20}" for name in self._names[:20])
        return InputError(
            f"{self._path}: {cause}; pass --columns {self._path}=COLUMN[,COLUMN], with one name "
            f"or number for each use of the file (first row: {', '.join(examples)})"
        )


def _is_text_column(name: str, head: Sequence[Record]) -> bool:
    """Whether most values are strings other than numbers, ids and URLs."""
    values = [record[name] for record in head if record.get(name) not in (None, "")]
    texts = [value for value in values if isinstance(value, str)]
    return sum(not _ID_OR_URL.fullmatch(text[:100]) for text in texts) > len(values) / 2
