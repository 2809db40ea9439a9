"""Embeds text of any size into a `.npy` file."""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import batched
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from numpy.lib.format import write_array_header_1_0

from fairseq_umt.embeddings.sentence.statistics import InputStatistics
from fairseq_umt.embeddings.sentence.whitening import Whitener
from fairseq_umt.storage.atomic import atomic_write
from fairseq_umt.storage.shards import ShardStore

_LINES_PER_SHARD = 20_000
_SHARD_VERSION = 2  # part of a shard's key, so that shards with other arrays are recomputed


class Embedder(Protocol):
    """Maps lines to `[len(lines), dim]` float32 vectors."""

    statistics: InputStatistics  # of the last call

    @property
    def fingerprint(self) -> object:
        """A value that differs between embedders with different outputs."""

    def __call__(self, lines: Sequence[str], language: str | None = None) -> np.ndarray: ...


def write_sentence_vectors(
    embedder: Embedder,
    lines: Iterable[str],
    output_path: Path,
    shards: ShardStore,
    language: str | None = None,
    center: bool = False,
    whiten: bool = False,
    input_name: object = "lines",
) -> None:
    """Writes one row for each line, and reports the input's statistics under `input_name`.

    The mean and covariance for `center` and `whiten` come from the non-blank lines.
    """

    def embed_chunk(chunk: tuple[str, ...]) -> list[np.ndarray]:
        vectors = embedder(chunk, language)
        has_text = np.array([bool(line.strip()) for line in chunk])
        return [vectors, has_text, np.array(embedder.statistics)]

    dim = embedder([], language).shape[1]
    settings = _SHARD_VERSION, embedder.fingerprint, language
    results = shards.map(
        ((settings, chunk), partial(embed_chunk, chunk))
        for chunk in batched(lines, _LINES_PER_SHARD)
    )
    if shards.is_main_process:
        with atomic_write(output_path) as path:
            _concat_shards(results, path, Whitener(dim, center, whiten)).report(input_name)
    shards.wait_for_ranks()


def _concat_shards(
    results: Iterable[list[np.ndarray]], path: Path, whitener: Whitener
) -> InputStatistics:
    header = {"descr": "<f4", "fortran_order": False, "shape": (0, whitener.dim)}
    statistics = InputStatistics()
    with open(path, "wb") as file:
        write_array_header_1_0(file, header)  # NumPy pads the header, so the row count can grow
        for vectors, has_text, counts in results:
            file.write(vectors.astype("<f4").tobytes())
            whitener.update(torch.from_numpy(vectors[has_text]))
            statistics = statistics.merge(InputStatistics(*counts))
        file.seek(0)
        write_array_header_1_0(file, header | {"shape": (statistics.line_count, whitener.dim)})
    if whitener.is_enabled and statistics.line_count:
        matrix = np.load(path, mmap_mode="r+")
        for chunk in torch.from_numpy(matrix).split(_LINES_PER_SHARD):
            chunk.copy_(whitener(chunk))
        matrix.flush()
    return statistics
