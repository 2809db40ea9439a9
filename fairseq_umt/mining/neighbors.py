"""Sharded nearest-neighbor search in both directions. Ranks other than 0 get None."""

from functools import partial
from itertools import pairwise

import numpy as np
import torch

from fairseq_umt.mining.approximate import find_approximate_neighbors
from fairseq_umt.mining.vectors import UnitVectors
from fairseq_umt.ops.device import select_dtype
from fairseq_umt.ops.nearest import Neighbors, concat_neighbors, find_nearest_neighbors, merge_top_k
from fairseq_umt.storage.shards import ShardStore

_ROWS_PER_SHARD = 100_000
_MAX_SHARDS = 64  # each shard stores neighbors for every target


def search_exact(
    sources: UnitVectors,
    targets: UnitVectors,
    k: int,
    shards: ShardStore,
    device: torch.device,
    memory_bytes: int,
) -> tuple[Neighbors, Neighbors] | None:
    """Returns the `k` forward and backward neighbors. A shard is a range of `sources`."""

    def search(start: int, stop: int) -> list[np.ndarray]:
        queries, precision = sources.get_slice(start, stop), select_dtype(device)
        neighbors = find_nearest_neighbors(
            queries, targets, k, device=device, precision=precision, memory=memory_bytes
        )
        return [field.numpy() for side in neighbors for field in side]

    shard_count = max(min(len(sources) // _ROWS_PER_SHARD, _MAX_SHARDS), shards.world_size)
    spans = [
        *pairwise(sorted({len(sources) * index // shard_count for index in range(shard_count + 1)}))
    ]
    results = shards.map(
        ((sources.fingerprint, targets.fingerprint, k, span), partial(search, *span))
        for span in spans
    )
    if not shards.is_main_process:
        return None
    forward, backward = [], None
    for (start, _), arrays in zip(spans, results, strict=True):
        forward.append(_to_neighbors(arrays[:2]))
        backward = merge_top_k(backward, _to_neighbors(arrays[2:]), start, k)
    return None if backward is None else (concat_neighbors(forward, 0), backward)


def search_approximate(
    sources: UnitVectors,
    targets: UnitVectors,
    k: int,
    shards: ShardStore,
    device: torch.device,
    probes: int,
) -> tuple[Neighbors, Neighbors] | None:
    """Returns the `k` forward and backward neighbors. A shard is one direction, with its index."""

    def search(queries: UnitVectors, keys: UnitVectors) -> list[np.ndarray]:
        neighbors = find_approximate_neighbors(queries, keys, k, probes, device.type == "cuda")
        return [field.numpy() for field in neighbors]

    results = shards.map(
        ((queries.fingerprint, keys.fingerprint, k, probes), partial(search, queries, keys))
        for queries, keys in ((sources, targets), (targets, sources))
    )
    return (
        (_to_neighbors(next(results)), _to_neighbors(next(results)))
        if shards.is_main_process
        else None
    )


def _to_neighbors(arrays: list[np.ndarray]) -> Neighbors:
    return Neighbors(*map(torch.from_numpy, arrays))
