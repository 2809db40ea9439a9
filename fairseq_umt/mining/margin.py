"""Margin scores and retrieval strategies, as LASER defines them."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from fairseq_umt.ops.nearest import Neighbors

# Functions of a pair's cosine, and of the mean cosine of both sentences' nearest neighbors.
MARGINS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "ratio": lambda cosine, mean: torch.where(mean == 0, 0, cosine / mean),
    "distance": lambda cosine, mean: cosine - mean,
    "absolute": lambda cosine, mean: cosine,
}
RETRIEVALS = ("forward", "backward", "intersection", "max")
_MIN_LENGTH_SAMPLES = 20


class Candidates(NamedTuple):
    """Scored pairs of source and target indices. Each field is `[num_pairs]`."""

    scores: Tensor
    sources: Tensor
    targets: Tensor

    def select(self, index: Tensor | slice) -> "Candidates":
        """Returns the pairs at `index`: indices, a mask or a slice."""
        return Candidates(*(field[index] for field in self))


class MarginScorer:
    """Scores pairs from the source-to-target (`forward`) and `backward` nearest neighbors."""

    def __init__(self, forward: Neighbors, backward: Neighbors, margin: str) -> None:
        self._forward, self._backward, self._margin = forward, backward, MARGINS[margin]
        self._source_means, self._target_means = forward.scores.mean(1), backward.scores.mean(1)
        self._source_lengths = torch.zeros_like(self._source_means)  # weighted log lengths
        self._target_lengths = torch.zeros_like(self._target_means)

    def set_length_penalty(
        self, weight: float, source_lengths: Tensor, target_lengths: Tensor
    ) -> None:
        """Penalizes a pair by `weight` * |log length ratio - the median of the top 2% of pairs|.

        The lengths are `[num_sentences]`, in characters. Sentence vectors alone confuse a
        translation with a longer sentence that contains it.
        """
        sample_size = max(len(source_lengths) // 50, _MIN_LENGTH_SAMPLES)
        top_pairs = self.retrieve("forward").select(slice(sample_size))
        source_logs, target_logs = source_lengths.double().log(), target_lengths.double().log()
        median = (source_logs[top_pairs.sources] - target_logs[top_pairs.targets]).median()
        self._source_lengths = weight * (source_logs - median)
        self._target_lengths = weight * target_logs

    def score(self, cosines: Tensor, sources: Tensor, targets: Tensor) -> Tensor:
        """Returns the margins of pairs with these `cosines` and indices, which broadcast."""
        mean = (self._source_means[sources] + self._target_means[targets]) / 2
        penalties = (self._source_lengths[sources] - self._target_lengths[targets]).abs()
        return self._margin(cosines, mean) - penalties

    def retrieve(self, retrieval: str) -> Candidates:
        """Returns pairs by descending score. A sentence's candidate is its top-margin neighbor."""
        sources, targets = (
            torch.arange(len(side.scores)) for side in (self._forward, self._backward)
        )
        scores, best = self.score(
            self._forward.scores, sources[:, None], self._forward.indices
        ).max(1)
        forward = Candidates(scores, sources, self._forward.indices[sources, best])
        scores, best = self.score(
            self._backward.scores, self._backward.indices, targets[:, None]
        ).max(1)
        backward = Candidates(scores, self._backward.indices[targets, best], targets)

        is_mutual = backward.sources[forward.targets] == sources
        candidates = {
            "forward": forward,
            "backward": backward,
            "intersection": forward.select(is_mutual),
            "max": Candidates(*map(torch.cat, zip(forward, backward, strict=True))),
        }[retrieval]
        candidates = candidates.select(candidates.scores.argsort(descending=True, stable=True))
        return candidates.select(_match_greedily(candidates)) if retrieval == "max" else candidates


def _match_greedily(ranked: Candidates) -> Tensor:
    """Returns the indices of a greedy one-to-one matching of the `ranked` pairs."""
    sources, targets, indices = set(), set(), []
    for index, (source, target) in enumerate(
        zip(ranked.sources.tolist(), ranked.targets.tolist(), strict=True)
    ):
        if source not in sources and target not in targets:
            sources.add(source)
            targets.add(target)
            indices.append(index)
    return torch.tensor(indices, dtype=torch.int64)
