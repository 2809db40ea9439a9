"""Terms whose translations the user prescribes."""

import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import regex

from fairseq_umt.errors import InputError
from fairseq_umt.storage.atomic import atomic_write
from fairseq_umt.text.readers import normalize_text
from fairseq_umt.text.scripts import WORD_UNIT, fold_case
from fairseq_umt.text.term_pairs import read_term_pairs

_TOKEN = regex.compile(rf"{WORD_UNIT.pattern}|\S", regex.V1)


class TermMatch(NamedTuple):
    """An occurrence of a source term, and its translations in the order listed."""

    start: int
    end: int
    targets: tuple[str, ...]


def get_glossary_path(directory: Path, source: str, target: str) -> Path:
    """Returns the file whose terms a model directory applies by default in one direction."""
    return directory / f"glossary.{source}-{target}.tsv"


def load_glossary(glossary: Path | str | Mapping[str, str]) -> list[tuple[str, str]]:
    """Returns the (source term, target term) pairs of a file or a mapping."""
    if isinstance(glossary, Path | str):
        return read_term_pairs(Path(glossary))
    if not isinstance(glossary, Mapping):
        raise InputError(f"glossary must be a path or a mapping, got {type(glossary).__name__}")
    for pair in glossary.items():
        if not all(isinstance(term, str) and normalize_text(term) for term in pair):
            raise InputError(f"glossary terms must be non-empty strings, got {pair!r}")
    return [(normalize_text(term), normalize_text(target)) for term, target in glossary.items()]


def write_glossary(
    directory: Path, source: str, target: str, pairs: Iterable[tuple[str, str]]
) -> None:
    """Stores (source term, target term) `pairs` as the default glossary of `directory`."""
    rows = ("\t".join(" ".join(term.split()) for term in pair) for pair in pairs)
    with atomic_write(get_glossary_path(directory, source, target)) as path:
        path.write_bytes("".join(f"{row}\n" for row in rows).encode())


def _build_key(tokens: Iterable[str]) -> tuple[str, ...]:
    return tuple(
        fold_case(token).casefold().replace("ı", "i").replace("’", "'") for token in tokens
    )


class Glossary:
    """Finds source terms as whole words, longest first.

    Case is ignored, except that a term in capitals (`US`) matches only capitals, and that among
    terms that differ only in case, the one spelled as in the text wins.
    """

    def __init__(self, *layers: Iterable[tuple[str, str]]) -> None:
        """Each layer holds (source term, target term) pairs, and overrides the earlier layers."""
        self._entries: dict[tuple[str, ...], dict[str, list[str]]] = {}
        for pairs in layers:
            entries: dict[tuple[str, ...], dict[str, list[str]]] = {}
            for source_term, target_term in pairs:
                tokens = _TOKEN.findall(unicodedata.normalize("NFC", source_term))
                spellings = entries.setdefault(_build_key(tokens), {})
                spellings.setdefault("".join(tokens), []).append(target_term)
            self._entries |= entries
        self._prefixes = {key[:end] for key in self._entries for end in range(1, len(key) + 1)}

    def find_terms(self, text: str) -> Iterator[TermMatch]:
        """Yields the terms of `text` from left to right, without overlaps."""
        if not self._entries:
            return
        matches = list(_TOKEN.finditer(text))
        tokens = [match[0] for match in matches]
        keys = _build_key(tokens)
        start = 0
        while start < len(tokens):
            max_end = start
            while max_end < len(keys) and keys[start : max_end + 1] in self._prefixes:
                max_end += 1
            for end in range(max_end, start, -1):
                if targets := self._get_targets(keys[start:end], "".join(tokens[start:end])):
                    yield TermMatch(matches[start].start(), matches[end - 1].end(), targets)
                    start = end
                    break
            else:
                start += 1

    def _get_targets(self, key: tuple[str, ...], spelling: str) -> tuple[str, ...]:
        spellings = self._entries.get(key, {})
        if spelling in spellings:
            return tuple(spellings[spelling])
        return tuple(
            target
            for source_term, targets in spellings.items()
            if not source_term.isupper()
            for target in targets
        )
