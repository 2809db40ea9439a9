"""Reads and writes word vector files, in the text format of word2vec and fastText."""

import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from itertools import batched, islice
from pathlib import Path

import numpy as np
import torch

from fairseq_umt.embeddings.word.binary_files import read_binary_vectors
from fairseq_umt.embeddings.word.spaces import VectorTransform, WordVectors
from fairseq_umt.errors import InputError
from fairseq_umt.text.readers import decode_lines, open_binary

_ROWS_PER_CHUNK = 10_000


def read_word_vectors(path: Path, max_count: int | None = None) -> tuple[list[str], torch.Tensor]:
    """Reads up to `max_count` words and their vectors `[word_count, dim]`."""
    words, vectors = zip(*islice(_iter_entries(path), max_count), strict=True)
    return list(words), torch.from_numpy(np.stack(vectors))


def read_spaces(source_path: Path, target_path: Path, max_count: int) -> list[WordVectors]:
    """Reads up to `max_count` entries of two files, which must have the same dimension."""
    spaces = [
        WordVectors.from_ranked_words(*read_word_vectors(path, max_count))
        for path in (source_path, target_path)
    ]
    source_dim, target_dim = (space.vectors.shape[1] for space in spaces)
    if source_dim != target_dim:
        raise InputError(
            f"{source_path} has {source_dim} dimensions, but {target_path} has {target_dim}"
        )
    return spaces


def _iter_entries(path: Path) -> Iterator[tuple[str, np.ndarray]]:
    """Reads a text or binary file. Of duplicate words, the first is used."""
    seen: set[str] = set()
    with open_binary(path) as stream:
        entries = read_binary_vectors(stream, path)
        for word, vector in entries or _parse_text_entries(decode_lines(stream, str(path)), path):
            if word not in seen:
                seen.add(word)
                yield word, vector
    if not seen:
        raise InputError(f"{path}: contains no vectors")


def _parse_text_entries(lines: Iterator[str], path: Path) -> Iterator[tuple[str, np.ndarray]]:
    """The header is optional, and a word may contain spaces."""
    dim = 0
    for line_number, line in enumerate(lines, 1):
        if not (line := line.rstrip(" \t")):
            continue
        if not dim:
            fields = line.split(" ")
            is_header = re.fullmatch(r"[0-9]+ [0-9]{1,6}", line)
            dim = int(fields[1]) if is_header else len(fields) - 1
            if is_header:
                continue
        word, *values = line.rsplit(" ", dim)
        try:
            vector = np.array(values, np.float32)
            # A word that ends in a number is more likely a row with an extra value.
            if not 0 < len(vector) == dim or not np.isfinite(vector).all() or _ends_in_value(word):
                raise ValueError
        except ValueError:
            raise InputError(
                f"{path}: line {line_number} is not a word "
                f"and {dim or 'one or more'} finite numbers"
            ) from None
        yield word, vector


def _ends_in_value(word: str) -> bool:
    return re.search(r" -?\d+\.\d+(e[-+]?\d+)?$", word) is not None


def write_word_vectors(path: Path, words: Sequence[str], vectors: torch.Tensor) -> None:
    """Writes `words` and their `vectors` `[word_count, dim]`, with a header."""
    with open(path, "w", encoding="utf-8", newline="\n") as file:
        file.write(f"{len(words)} {vectors.shape[1]}\n")
        file.writelines(_format_rows(words, vectors))


def transform_file(path: Path, transform: VectorTransform, output_path: Path) -> None:
    """Applies `transform` to the vectors of `path` in chunks, so that memory use is bounded."""
    row_count = 0
    with tempfile.TemporaryFile(
        "w+", encoding="utf-8", newline="\n", dir=output_path.parent
    ) as body:
        for chunk in batched(_iter_entries(path), _ROWS_PER_CHUNK):
            words, vectors = zip(*chunk, strict=True)
            body.writelines(_format_rows(words, transform(torch.from_numpy(np.stack(vectors)))))
            row_count += len(words)
        body.seek(0)
        with open(output_path, "w", encoding="utf-8", newline="\n") as file:
            file.write(f"{row_count} {transform.matrix.shape[1]}\n")
            shutil.copyfileobj(body, file)


def _format_rows(words: Sequence[str], vectors: torch.Tensor) -> Iterator[str]:
    row = "%s" + " %.6g" * vectors.shape[1] + "\n"
    return (row % (word, *vector.tolist()) for word, vector in zip(words, vectors, strict=True))
