import bz2
import gzip
import lzma

import pytest

from fairseq_umt.errors import InputError
from fairseq_umt.text.readers import normalize_text, read_lines

zstd = pytest.importorskip("compression.zstd", reason="Python 3.12 lacks it")

LINES = ["one\rtwo", "three\u2028four", "five\x85six"]
CONTENT = "".join(f"{line}\n" for line in LINES).encode()
VARIANTS = {
    "clean": CONTENT,
    "no final newline": CONTENT[:-1],
    "bom": b"\xef\xbb\xbf" + CONTENT,
    "crlf": CONTENT.replace(b"\n", b"\r\n"),
    "é.gz": gzip.compress(CONTENT),
    "a.XZ": lzma.compress(CONTENT),
    "a.bz2": bz2.compress(CONTENT),
    "a.zst": zstd.compress(CONTENT),
}
INVALID_FILES = {
    "latin": ("fine\ngrün\n".encode("latin-1"), "line 2 is not UTF-8"),
    "bom16": ("text\n".encode("utf-16"), "line 1 is not UTF-8"),
    "truncated.xz": (lzma.compress(CONTENT)[:-9], "ended before"),
    "truncated.zst": (zstd.compress(CONTENT)[:-9], "ended before"),
    "plain.gz": (CONTENT, "gzip"),
    "sheet.xlsx": (b"PK\x03\x04\xff", "spreadsheet"),
    "missing": (None, "No such file"),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_read_lines_ignores_encoding_variant(tmp_path, name):
    (tmp_path / name).write_bytes(VARIANTS[name])
    assert list(read_lines(tmp_path / name)) == LINES


@pytest.mark.parametrize("end", ["", "\r", "\n", "\r\n"])
def test_read_lines_splits_cr_only_file(tmp_path, end):
    (tmp_path / "text").write_bytes(f"one\r\rthree{end}".encode())
    assert list(read_lines(tmp_path / "text")) == ["one", "", "three"]


@pytest.mark.parametrize("name", INVALID_FILES)
def test_read_lines_names_file_and_cause(tmp_path, name):
    content, cause = INVALID_FILES[name]
    if content:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        list(read_lines(tmp_path / name))


def test_read_lines_accepts_stray_nul(tmp_path):
    (tmp_path / "text").write_bytes(b"one\x00\n\x00two\n")
    assert list(read_lines(tmp_path / "text")) == ["one\x00", "\x00two"]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize(
    "text", ["A fox runs.", "лиса", "Лиса бежит.\nДа.\n", "नमस्ते\nघर\n", "ა\nბ"]
)
def test_read_lines_rejects_utf16_without_bom(tmp_path, text, encoding):
    (tmp_path / "text").write_bytes((text * 2).encode(encoding))
    with pytest.raises(InputError, match="not UTF-8"):
        list(read_lines(tmp_path / "text"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (" gru\u0308n\xa0\tund\ufeff blau\x00\r", "grün und blau"),
        ("你好，m² … می\u200cخواهم", "你好，m² … می\u200cخواهم"),
        ("\xa0«\xa0Oui\u202f!\xa0»  10\u202f000\u202f", "«\xa0Oui\u202f!\xa0» 10\u202f000"),
        ("Ja,\xa0der\xa0Zug\xa0kommt", "Ja, der Zug kommt"),
        ("ᠭᠡᠷ\u202fᠦᠨ\u2003a \xa0b", "ᠭᠡᠷ\u202fᠦᠨ a b"),
    ],
)
def test_normalize_text_keeps_meaningful_characters(text, expected):
    assert normalize_text(text) == expected
