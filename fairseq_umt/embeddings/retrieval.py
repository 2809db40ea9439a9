"""Nearest-neighbor retrieval: CSLS, mutual neighbors and matching accuracy."""

from collections.abc import Callable, Sequence
from statistics import mean
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from fairseq_umt.ops.device import select_device, select_dtype
from fairseq_umt.ops.nearest import Neighbors, PairDropout, find_nearest_neighbors

CSLS_NEIGHBOR_COUNT = 10


def find_neighbors(
    left: Tensor, right: Tensor, k: int, cpu: bool = False, **options: Any
) -> tuple[Neighbors, Neighbors]:
    """Runs `find_nearest_neighbors` on the fastest device, or on the CPU if `cpu` is set."""
    device = select_device(cpu)
    return find_nearest_neighbors(
        left, right, k, device=device, precision=select_dtype(device), **options
    )


def find_csls_neighbors(
    left: Tensor,
    right: Tensor,
    k: int = 16,
    *,
    exact: bool = False,
    dropout: PairDropout = PairDropout(),  # noqa: B008
    search: Callable[..., tuple[Neighbors, Neighbors]] | None = None,
) -> tuple[Neighbors, Neighbors]:
    """Returns the top k by CSLS in both directions, for unit vectors `[vector_count, dim]`.

    CSLS(x, z) = 2 cos(x, z) - r(x) - r(z), where r is the mean cosine of the 10 nearest neighbors.
    By default the k nearest by cosine are reranked. With `exact`, a second pass searches all pairs
    that `dropout` does not exclude. `search` replaces the default nearest-neighbor function.
    """
    search = search or (find_neighbors if exact else find_nearest_neighbors)
    results = search(left, right, max(k, CSLS_NEIGHBOR_COUNT))
    biases = [-side.scores[:, :CSLS_NEIGHBOR_COUNT].mean(1) / 2 for side in results]
    if exact:
        float_biases = biases[0].float(), biases[1].float()
        sides = [*search(left, right, k, biases=float_biases, dropping=dropout)]
    else:
        sides = [
            side.sort_by_scores(side.scores + bias[side.indices])
            for side, bias in zip(results, biases[::-1], strict=True)
        ]
    forward, backward = (
        Neighbors(2 * (side.scores + bias[:, None])[:, :k], side.indices[:, :k])
        for side, bias in zip(sides, biases, strict=True)
    )
    return forward, backward


def flatten_neighbors(forward: Neighbors, backward: Neighbors) -> tuple[Tensor, Tensor, Tensor]:
    """Returns the left index, right index and score `[pair_count]` of every neighbor pair.

    A pair that occurs in both directions is listed twice.
    """
    left_queries, right_queries = (
        torch.arange(len(side.indices)).repeat_interleave(side.indices.shape[1])
        for side in (forward, backward)
    )
    return (
        torch.cat([left_queries, backward.indices.flatten()]),
        torch.cat([forward.indices.flatten(), right_queries]),
        torch.cat([forward.scores.flatten(), backward.scores.flatten()]),
    )


def find_mutual_pairs(forward: Neighbors, backward: Neighbors) -> Tensor:
    """Returns the indices `[2, pair_count]` of the mutual nearest neighbors."""
    partners = forward.indices[:, 0]
    rows = (backward.indices[partners, 0] == torch.arange(len(partners))).nonzero()[:, 0]
    return torch.stack([rows, partners[rows]])


def compute_matching_accuracy(
    left: Tensor, right: Tensor, pairs: Sequence[Sequence[object]]
) -> tuple[float, float]:
    """Returns the percentage of rows whose nearest neighbor is their partner, in each direction.

    `left` and `right` are `[pair_count, dim]`. `pairs` has the two sentences of each row, so that a
    duplicate of the partner also counts.
    """
    forward, backward = (
        100
        * mean(
            pairs[nearest][side] == pairs[row][side]
            for row, nearest in enumerate(neighbors.indices[:, 0].tolist())
        )
        for side, neighbors in zip(
            (1, 0), find_nearest_neighbors(F.normalize(left), F.normalize(right), 1), strict=True
        )
    )
    return float(forward), float(backward)
