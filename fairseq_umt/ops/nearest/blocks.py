"""The inputs and results of a search between two blocks of vectors, and its reference."""

from typing import NamedTuple

import torch
from torch import Tensor

from fairseq_umt.ops.random import Random


class Neighbors(NamedTuple):
    """The nearest neighbors of each query."""

    scores: Tensor  # [query_count, k] float64, in descending order
    indices: Tensor  # [query_count, k]

    def select_top_k(self, k: int) -> "Neighbors":
        """Returns the k highest-scoring neighbors of each query, in descending order."""
        scores, order = self.scores.topk(min(k, self.scores.shape[1]))
        return Neighbors(scores, self.indices.gather(1, order))

    def sort_by_scores(self, scores: Tensor) -> "Neighbors":
        """Returns the same neighbors, sorted by new `scores` `[query_count, k]`."""
        return Neighbors(scores, self.indices).select_top_k(scores.shape[1])


class VectorBlock(NamedTuple):
    """Vectors that are on the device at the same time."""

    vectors: Tensor  # [vector_count, dim]
    biases: Tensor  # [vector_count]
    ids: Tensor  # [vector_count] indices in the full matrix


class PairDropout(NamedTuple):
    """Excludes each pair with `probability`, in both search directions."""

    probability: float = 0.0
    seed: int = 0


def search_reference(
    left: VectorBlock, right: VectorBlock, k: int, dropping: PairDropout
) -> tuple[Neighbors, Neighbors]:
    """Returns the top k in both directions from the full float64 similarity matrix."""
    scores = left.vectors.double() @ right.vectors.double().T
    if dropping.probability:
        samples = Random.from_ids(left.ids.new_tensor([dropping.seed]), left.ids).uniform(right.ids)
        scores.masked_fill_(samples < dropping.probability, -torch.inf)
    forward, backward = scores + right.biases, scores.T + left.biases
    return (
        Neighbors(*forward.topk(min(k, forward.shape[1]))),
        Neighbors(*backward.topk(min(k, backward.shape[1]))),
    )
