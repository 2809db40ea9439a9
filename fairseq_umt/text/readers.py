"""Reads UTF-8 lines from plain or compressed files, and normalizes text."""

import io
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO

from xopen import xopen

from fairseq_umt.errors import InputError

MAX_LINE_BYTES = 1 << 24
NO_BREAK_SPACES = "\xa0\u2007\u202f"

_HEAD_SIZE = 1000
_ENCODING_CHECK_LINES = 4
_BINARY_SIGNATURES = {
    b"PAR1\x15": "is a Parquet file; pass --format parquet",
    b"PK\x03\x04": "is a ZIP archive or a spreadsheet; extract it, or save it as CSV in UTF-8",
}
# UTF-16 without a BOM is often valid UTF-8, with a control character in every other byte.
_UTF16_BYTES = re.compile(
    rb"^\x00(.[\x00-\x1f]|$)|[\x00-\x1f].\x00\n|([^\x00][\x00-\x08\x0b-\x1a]){4}"
)
_INVISIBLE = re.compile("[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\xad\ud800-\udfff\ufeff]")
_NO_BREAK_WORD_SEPARATORS = re.compile(r"[^\W\d]\xa0[^\W\d]+\xa0[^\W\d]")
_COLLAPSIBLE_SPACE = re.compile(rf"\s{{2,}}|[^\S {NO_BREAK_SPACES}]")


@contextmanager
def open_binary(path: Path) -> Iterator[io.BufferedReader]:
    """Opens a plain, gzip, xz, bzip2 or zstd file. Read errors become `InputError`."""
    try:
        with open(path, "rb") as file, xopen(file, "rb", threads=0) as stream:
            yield io.BufferedReader(stream)  # type: ignore[arg-type]
    except (InputError, MemoryError):
        raise
    except Exception as error:  # each decompressor and parser has its own exception types
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from None


def decode_lines(stream: IO[bytes], name: str) -> Iterator[str]:
    """Yields the UTF-8 lines of `stream`, without line ends. Errors call the stream `name`.

    A line ends at LF or CRLF. A lone CR ends a line only if there would otherwise be just one.
    """
    raw_lines = iter(partial(stream.readline, MAX_LINE_BYTES + 1), b"")
    lines = _decode_raw_lines(raw_lines, name)
    head = [line.removeprefix("\ufeff") for line in islice(lines, 1)]
    if head and "\r" in head[0]:
        head.extend(islice(lines, 1))
        if len(head) == 1:
            head = head[0].split("\r")
    yield from head
    yield from lines


def _decode_raw_lines(raw_lines: Iterator[bytes], name: str) -> Iterator[str]:
    for line_number, raw in enumerate(raw_lines, 1):
        if line_number <= _ENCODING_CHECK_LINES:
            _check_encoding(raw, name, line_number)
        if len(raw) > MAX_LINE_BYTES:
            raise InputError(
                f"{name}: line {line_number} is longer than {MAX_LINE_BYTES >> 20} MiB; "
                "save the text with one sentence per line, and LF or CRLF line ends"
            )
        try:
            yield raw.decode().removesuffix("\n").removesuffix("\r")
        except UnicodeDecodeError:
            raise InputError(
                f"{name}: line {line_number} is not UTF-8; save the text as UTF-8"
            ) from None


def _check_encoding(raw: bytes, name: str, line_number: int) -> None:
    for signature, cause in _BINARY_SIGNATURES.items():
        if raw.startswith(signature):
            raise InputError(f"{name}: {cause}")
    if _UTF16_BYTES.search(raw):
        raise InputError(
            f"{name}: line {line_number} is not UTF-8 text but UTF-16 or binary data; "
            "save the text as UTF-8"
        )


def read_lines(path: Path) -> Iterator[str]:
    """Yields the lines of a plain or compressed file, whatever format they are in."""
    with open_binary(path) as stream:
        yield from decode_lines(stream, str(path))


def peek_head[T](items: Iterator[T]) -> tuple[list[T], Iterator[T]]:
    """Returns the first 1,000 of `items`, and an iterator over all of them."""
    head = list(islice(items, _HEAD_SIZE))
    return head, chain(head, items)


def require_lines(lines: Sequence[str]) -> Sequence[str]:
    """Returns `lines`, but rejects a string, whose characters would each count as a line."""
    if isinstance(lines, str):
        raise InputError("lines must be a list of lines, not one string")
    return lines


def normalize_text(text: str) -> str:
    """Returns `text` in NFC, with collapsed whitespace and no control characters.

    A single no-break space between two characters is kept. NFKC is not used, because it would
    rewrite full-width punctuation, ellipses and superscripts in the output.
    """
    if text.isprintable():  # the only printable whitespace is U+0020
        text = unicodedata.normalize("NFC", text)
        return " ".join(text.split()) if "  " in text else text.strip()
    text = unicodedata.normalize("NFC", _INVISIBLE.sub("", text))
    if " " not in text and _NO_BREAK_WORD_SEPARATORS.search(text):  # as copied from a web page
        text = text.replace("\xa0", " ")
    return _COLLAPSIBLE_SPACE.sub(" ", text.strip())


def replace_no_break_spaces(text: str, characters: str = NO_BREAK_SPACES) -> str:
    """Replaces each of `characters` in `text` with U+0020."""
    for character in characters:
        text = text.replace(character, " ")
    return text
