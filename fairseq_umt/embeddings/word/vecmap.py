"""Dictionary induction by self-learning (Artetxe et al. 2018).

Self-learning often converges to a wrong mapping, so it runs from several independent seeds on the
most frequent words and the principal components, and only the best result is refined.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from fairseq_umt.embeddings.retrieval import find_csls_neighbors, find_mutual_pairs
from fairseq_umt.embeddings.word.spaces import WordVectors, normalize_space, solve_procrustes
from fairseq_umt.ops.nearest import Neighbors, PairDropout

# Each phase: vocabulary size, probability of keeping a candidate, iteration count.
Phases = Sequence[tuple[int, float, int]]
_SEARCH: Phases = ((300, 0.1, 150), (500, 0.15, 100), (1000, 0.3, 30), (1000, 0.6, 5), (1000, 1, 5))
_REFINEMENT: Phases = ((2000, 0.5, 10), (2000, 1, 5))
_EXPANSION: Phases = ((5000, 0.5, 4), (10_000, 1, 2), (20_000, 1, 1))
_SEED_SIZES = (250, 350, 500, 650, 800, 1000)
_MAX_SEARCH_DIM = 128
# A word and its translation have similar frequencies, which excludes most wrong mappings.
_FREQUENCY_PENALTY = 0.15


def run_self_learning(
    source: WordVectors, target: WordVectors, seeds: Sequence[Tensor]
) -> list[Tensor]:
    """Returns the pairs `[2, pair_count]` that each of `seeds` converges to, best first.

    The first pairs are those of the source words, in order.
    """
    source, target = _reduce_dimension(source), _reduce_dimension(target)
    generator = torch.Generator().manual_seed(0)
    results = [_iterate_procrustes(source, target, seed, _SEARCH, generator) for seed in seeds]
    return [pairs for pairs, _ in sorted(results, key=lambda result: -result[1])]


def refine_dictionary(source: WordVectors, target: WordVectors, pairs: Tensor) -> Tensor:
    """Continues self-learning from `pairs` `[2, pair_count]` on more words and all dimensions."""
    return _iterate_procrustes(
        source, target, pairs, _REFINEMENT, torch.Generator().manual_seed(0)
    )[0]


def expand_dictionary(x: Tensor, z: Tensor, pairs: Tensor) -> Tensor:
    """Extends `pairs` to mutual neighbors among rarer words, without the frequency penalty."""
    sizes = [
        (size, keep_probability)
        for size, keep_probability, iterations in _EXPANSION
        for _ in range(iterations)
    ]
    for seed, (size, keep_probability) in enumerate(sizes):
        neighbors = find_csls_neighbors(
            x[:size] @ solve_procrustes(x, z, pairs),
            z[:size],
            1,
            exact=True,
            dropout=PairDropout(1 - keep_probability, seed),
        )
        pairs = find_mutual_pairs(*neighbors)
    return pairs


def find_candidates(source: WordVectors, target: WordVectors) -> tuple[Neighbors, Neighbors]:
    """Returns the neighbors in both directions, by CSLS minus a log-frequency penalty."""

    def rescore(neighbors: Neighbors, queries: WordVectors, candidates: WordVectors) -> Neighbors:
        gaps = (
            queries.log_frequencies[: len(neighbors.scores), None]
            - candidates.log_frequencies[neighbors.indices]
        )
        return neighbors.sort_by_scores(neighbors.scores - _FREQUENCY_PENALTY * gaps.abs())

    forward, backward = find_csls_neighbors(source.vectors, target.vectors)
    return rescore(forward, source, target), rescore(backward, target, source)


def generate_unsupervised_seeds(source: WordVectors, target: WordVectors) -> Iterator[Tensor]:
    """Yields seeds `[2, pair_count]` that match the sorted monolingual similarities of words."""

    def compute_signatures(space: WordVectors, size: int) -> WordVectors:
        u, s, _ = torch.linalg.svd(space.vectors[:size], full_matrices=False)
        return normalize_space(replace(space, vectors=((u * s) @ u.T).sort().values))

    min_word_count = min(len(source.words), len(target.words))
    scale = min(min_word_count / _SEED_SIZES[-1], 1)
    for size in (max(round(size * scale), 1) for size in _SEED_SIZES):
        yield _sample_pairs(
            find_candidates(compute_signatures(source, size), compute_signatures(target, size)),
            1,
            None,
        )


def _reduce_dimension(space: WordVectors) -> WordVectors:
    if space.vectors.shape[1] <= _MAX_SEARCH_DIM:
        return space
    frequent = space.vectors[: _REFINEMENT[0][0]]
    axes = torch.linalg.eigh(frequent.T @ frequent).eigenvectors[:, -_MAX_SEARCH_DIM // 2 :]
    return replace(space, vectors=F.normalize(space.vectors @ axes))


def _iterate_procrustes(
    source: WordVectors,
    target: WordVectors,
    pairs: Tensor,
    phases: Phases,
    generator: torch.Generator,
) -> tuple[Tensor, float]:
    """Alternates Procrustes and dictionary induction. Returns the pairs and their score."""
    x, z = source.vectors, target.vectors
    for size, keep_probability, iterations in phases:
        for _ in range(iterations):
            rotated = x[:size] @ solve_procrustes(x, z, pairs)
            neighbors = find_candidates(
                replace(source, vectors=rotated), replace(target, vectors=z[:size])
            )
            pairs = _sample_pairs(neighbors, keep_probability, generator)
    return pairs, sum(float(side.scores[:, 0].mean()) for side in neighbors)


def _sample_pairs(
    neighbors: tuple[Neighbors, Neighbors],
    keep_probability: float,
    generator: torch.Generator | None,
) -> Tensor:
    """Pairs each word with its best candidate that is kept, with `keep_probability`."""

    def sample_partners(side: Neighbors) -> Tensor:
        ranks = torch.zeros_like(side.indices[:, :1])
        if keep_probability < 1:
            ranks = (
                ranks.geometric_(keep_probability, generator=generator) - 1
            ) % side.indices.shape[1]
        return side.indices.gather(1, ranks)[:, 0]

    forward, backward = map(sample_partners, neighbors)
    sources = torch.cat([torch.arange(len(forward)), backward])
    return torch.stack([sources, torch.cat([forward, torch.arange(len(backward))])])
