"""Sentences as token ids, in fairseq's memory-mapped `.bin` and `.idx` files.

The format is read here rather than through fairseq so that a whole batch is one gather, and so that
commands which do not train need not import fairseq.
"""

import os
import struct
from array import array
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from fairseq_umt.data.symbols import EOS, PAD
from fairseq_umt.errors import wrap_load_errors

_HEADER = struct.Struct("<9sQBQ")  # magic, version, dtype code, sentences
_MAGIC = b"MMIDIDX\x00\x00"
_TOKENS_PER_CHUNK = 1 << 24
_DTYPES = {4: np.int32, 5: np.int64, 8: np.uint16, 9: np.uint32}


class Corpus:
    """Concatenated `tokens` `[num_tokens]` and their `lengths` `[num_sentences]`, EOS included."""

    def __init__(self, tokens: np.ndarray, lengths: np.ndarray) -> None:
        self.tokens = tokens
        self.lengths = lengths
        self.offsets = np.cumsum(lengths, dtype=np.int64) - lengths

    @classmethod
    def from_sentences(cls, sentences: Sequence[Sequence[int]]) -> "Corpus":
        """Builds a corpus in memory, appending EOS to each of `sentences`."""
        lengths = np.fromiter(map(len, sentences), np.int32, len(sentences))
        tokens = np.fromiter(chain.from_iterable(sentences), np.int32, lengths.sum())
        return cls(np.insert(tokens, np.cumsum(lengths), EOS), lengths + 1)

    @classmethod
    def open(cls, prefix: Path) -> "Corpus":
        """Memory-maps `prefix`.bin, using the index `prefix`.idx."""
        with wrap_load_errors(f"{prefix}.bin"):
            with open(f"{prefix}.idx", "rb") as index:
                magic, _, dtype_code, count = _HEADER.unpack(index.read(_HEADER.size))
                if magic != _MAGIC or not 0 < count < os.fstat(index.fileno()).st_size:
                    raise ValueError("its index is not in the mmap format")
                lengths = np.fromfile(index, np.int32, count)
            tokens = np.memmap(f"{prefix}.bin", _DTYPES[dtype_code], "r", shape=int(lengths.sum()))
            return cls(np.asarray(tokens), lengths.reshape(count))

    def __len__(self) -> int:
        return len(self.lengths)

    def count_tokens(self) -> np.ndarray:
        """Returns the count of each token id, `[max_id + 1]`."""
        chunks = np.array_split(self.tokens, len(self.tokens) // _TOKENS_PER_CHUNK + 1)
        vocab_size = int(self.tokens.max()) + 1
        return np.sum([np.bincount(chunk, minlength=vocab_size) for chunk in chunks], axis=0)

    def iter_sentences(self, indices: np.ndarray) -> Iterator[list[int]]:
        """Yields the token ids of the sentences at `indices`, without EOS."""
        for start, length in zip(self.offsets[indices], self.lengths[indices], strict=True):
            yield self.tokens[start : start + length - 1].tolist()

    def get_padded_batch(self, indices: np.ndarray, seq_len: int | None = None) -> np.ndarray:
        """Returns int64 token ids `[len(indices), seq_len]`, padded or truncated on the right.

        `seq_len` defaults to the maximum length of the sentences.
        """
        lengths = self.lengths[indices, None]
        columns = np.arange(seq_len or lengths.max())
        tokens = self.tokens.take(self.offsets[indices, None] + columns, mode="clip")
        return np.where(columns < lengths, tokens, PAD).astype(np.int64)


class CorpusWriter:
    """Appends to `prefix`.bin and counts tokens. `finish` makes the corpus readable."""

    def __init__(self, prefix: Path, vocab_size: int) -> None:
        self._prefix = prefix
        self._dtype_code = 8 if vocab_size <= 2**16 else 9
        self._lengths = array("i")
        self.counts = np.zeros(vocab_size, np.int64)
        Path(f"{prefix}.bin").write_bytes(b"")

    def __len__(self) -> int:
        return len(self._lengths)

    def add(self, sentences: Sequence[Sequence[int]]) -> None:
        """Appends `sentences` of token ids, adding EOS to each."""
        corpus = Corpus.from_sentences(sentences)
        with open(f"{self._prefix}.bin", "ab") as file:
            file.write(corpus.tokens.astype(_DTYPES[self._dtype_code]).tobytes())
        self._lengths.frombytes(corpus.lengths.tobytes())
        self.counts += np.bincount(corpus.tokens, minlength=len(self.counts))

    def finish(self) -> None:
        """Writes the index `prefix`.idx."""
        lengths = np.asarray(self._lengths, np.int32)
        starts = np.cumsum(lengths, dtype=np.int64) - lengths
        offsets = starts * np.dtype(_DTYPES[self._dtype_code]).itemsize
        header = _HEADER.pack(_MAGIC, 1, self._dtype_code, len(lengths))
        Path(f"{self._prefix}.idx").write_bytes(header + lengths.tobytes() + offsets.tobytes())
