"""Word vectors in the binary formats of word2vec and fastText."""

import io
import mmap
import re
import shutil
import struct
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from fairseq_umt.errors import InputError

_FASTTEXT_MAGIC = struct.pack("<i", 793712314)
_FASTTEXT_HEADER = struct.Struct("<64x i 16x q")  # dictionary size, pruned n-gram count
_FASTTEXT_MATRIX_HEADER = struct.Struct("<?qq")  # whether quantized, row count, dim
_WORD2VEC_START = re.compile(rb"([0-9]{1,12}) ([0-9]{1,6})\n[^ ]+ ")
_NON_TEXT = re.compile("[\x00-\x08\x0e-\x1f]|\ufffd.", re.DOTALL)  # the end may be truncated
_MAX_WORD_BYTES = 10_000


def read_binary_vectors(
    stream: io.BufferedReader, path: Path
) -> Iterator[tuple[str, np.ndarray]] | None:
    """Returns the words and vectors `[dim]` in `stream`, or `None` if it is not a binary format."""
    head = stream.peek()
    if head.startswith(_FASTTEXT_MAGIC):
        return _read_fasttext(stream, path)
    if header := _WORD2VEC_START.match(head):
        word_count, dim = int(header[1]), int(header[2])
        first_vector = head[header.end() : header.end() + 4 * dim]
        if _NON_TEXT.search(first_vector.decode(errors="replace")):
            return _read_word2vec(stream, path, word_count, dim)
    return None


def _read_word2vec(
    stream: io.BufferedReader, path: Path, word_count: int, dim: int
) -> Iterator[tuple[str, np.ndarray]]:
    """After the header, each entry is a word, a space, `dim` float32 values and an optional LF."""
    stream.readline()
    for index in range(word_count):
        word = bytearray()
        while (byte := stream.read(1)) not in (b" ", b"") and len(word) < _MAX_WORD_BYTES:
            word += byte
        values = stream.read(4 * dim)
        vector = np.frombuffer(values, "<f4", len(values) // 4)
        if byte != b" " or len(vector) < dim or not np.isfinite(vector).all():
            raise InputError(
                f"{path}: entry {index + 1} of {word_count} is not a word and {dim} finite "
                "float32 values; the word2vec binary file is truncated or damaged"
            )
        # word2vec truncates long words, possibly within a character.
        yield word.lstrip(b"\n").decode(errors="replace"), vector


def _read_fasttext(stream: io.BufferedReader, path: Path) -> Iterator[tuple[str, np.ndarray]]:
    import fasttext

    with tempfile.NamedTemporaryFile() as copy:  # fastText only opens uncompressed regular files
        is_plain_file = path.is_file() and _starts_with_magic(path)
        if not is_plain_file:
            shutil.copyfileobj(stream, copy)
            copy.flush()
        model_path = path if is_plain_file else Path(copy.name)
        if _is_fasttext_truncated(model_path):
            raise InputError(f"{path}: the fastText model is truncated")
        model = fasttext.load_model(str(model_path))
    for word in model.get_words(on_unicode_error="replace"):
        yield word, model.get_word_vector(word)


def _is_fasttext_truncated(path: Path) -> bool:
    """fastText's loader does not check for the end of the file, and can loop forever."""
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        try:
            entry_count, pruned_count = _FASTTEXT_HEADER.unpack_from(data)
            offset = _FASTTEXT_HEADER.size
            for _ in range(entry_count):
                if (word_end := data.find(b"\0", offset)) < 0:
                    return True
                offset = word_end + 10  # the terminator, an int64 count and an int8 type
            offset += 8 * max(pruned_count, 0)
            is_quantized, row_count, dim = _FASTTEXT_MATRIX_HEADER.unpack_from(data, offset)
        except struct.error:
            return True
        matrix_end = offset + 2 * _FASTTEXT_MATRIX_HEADER.size + 4 * row_count * dim
        return not is_quantized and len(data) < matrix_end


def _starts_with_magic(path: Path) -> bool:
    with open(path, "rb") as file:
        return file.read(len(_FASTTEXT_MAGIC)) == _FASTTEXT_MAGIC
