"""A corpus's sentence vectors, read on demand from a memory-mapped file."""

import copy
import zlib
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fairseq_umt.embeddings.sentence.whitening import Whitener
from fairseq_umt.errors import InputError
from fairseq_umt.mining.corpus import MiningCorpus

_ROWS_PER_CHUNK = 16_384


def open_vectors(path: Path, corpus: MiningCorpus, raw_dim: int, raw_dtype: str) -> np.ndarray:
    """Maps a `[line_count, dim]` matrix: a `.npy` file, or else LASER's headerless rows."""
    try:
        if path.suffix == ".npy":
            matrix = np.load(path, mmap_mode="r", allow_pickle=False)
        else:
            matrix = np.memmap(path, raw_dtype, "r").reshape(-1, raw_dim)
    except (ValueError, EOFError):
        expected = (
            "a complete .npy array"
            if path.suffix == ".npy"
            else f"rows of {raw_dim} {raw_dtype} values (see --dim)"
        )
        raise InputError(f"{path}: does not hold {expected}") from None
    if matrix.ndim != 2 or matrix.dtype.kind != "f" or not matrix.shape[1]:
        raise InputError(
            f"{path}: holds {matrix.dtype} of shape {matrix.shape}, not a matrix of floats"
        )
    if not corpus.line_count <= len(matrix) <= len(corpus.sentences):
        raise InputError(
            f"{path}: has {len(matrix):,} rows, "
            f"but {corpus.path} has {len(corpus.sentences):,} lines"
        )
    return matrix


class UnitVectors:
    """The normalized non-zero vectors of a corpus's distinct sentences."""

    def __init__(
        self,
        matrix: np.ndarray,
        corpus: MiningCorpus,
        path: Path,
        center: bool,
        whiten: bool = False,
    ) -> None:
        self.dim = matrix.shape[1]
        self._matrix = matrix
        is_usable = np.zeros(len(matrix), bool)
        is_usable[[*corpus.index_unique_sentences().values()]] = True
        self._whitener = Whitener(self.dim, center, whiten)
        checksum = 0
        for start in range(0, len(matrix), _ROWS_PER_CHUNK):
            rows = slice(start, start + _ROWS_PER_CHUNK)
            chunk = np.asarray(matrix[rows], np.float32)
            if not (is_finite := np.isfinite(chunk).all(axis=1)).all():
                raise InputError(
                    f"{path}: row {start + is_finite.argmin() + 1} holds NaN or infinity"
                )
            is_usable[rows] &= chunk.any(axis=1)
            checksum = zlib.crc32(chunk.tobytes(), checksum)
            if center or whiten:
                self._whitener.update(torch.from_numpy(chunk[is_usable[rows]]))
        self.rows = np.flatnonzero(is_usable)  # line indices in the corpus
        self.fingerprint = checksum, zlib.crc32(is_usable.tobytes()), matrix.shape, center, whiten

    def get_slice(self, start: int, stop: int) -> "UnitVectors":
        """Returns a view of the vectors from `start` to `stop`."""
        view = copy.copy(self)
        view.rows = self.rows[start:stop]
        return view

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: slice | np.ndarray) -> Tensor:
        vectors = torch.from_numpy(np.asarray(self._matrix[self.rows[index]], np.float32))
        return F.normalize(self._whitener(vectors), eps=1e-30, out=vectors)
