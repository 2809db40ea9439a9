"""Initializes a child's embedding matrix from its parent's."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, chain
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fairseq_umt.data.symbols import MASK_SUBWORD, SPECIAL_SUBWORDS
from fairseq_umt.data.vocabulary import Vocabulary
from fairseq_umt.errors import InputError
from fairseq_umt.training.transfer.subword_alignment import SubwordAlignments

EMBEDDING_INIT_METHODS = "random", "identical", "top1", "mean", "top", "nth", "weighted"
ORIGINS = "identical", "aligned", "random"


class EmbeddingMatrix(NamedTuple):
    """An embedding matrix, and the vocabulary of its rows."""

    vocabulary: Vocabulary
    weight: Tensor  # [vocab_size, embed_dim]


@dataclass(frozen=True)
class EmbeddingInit:
    """How a new token's embedding is derived from those of its aligned parent tokens."""

    method: str = "weighted"
    rank: int = 3  # 1-based; used by `top` and `nth`

    def __post_init__(self) -> None:
        if self.rank < 1:
            raise InputError(f"--link-rank must be at least 1, got {self.rank}")

    @property
    def needs_alignments(self) -> bool:
        """Whether `method` uses subword alignments."""
        return self.method not in ("random", "identical")

    def compute_weights(self, ranked: Sequence[tuple[int, int]]) -> list[tuple[int, float]]:
        """Converts (parent token, count) entries, most frequent first, to (token, weight)."""
        selected = {
            "top1": ranked[:1],
            "top": ranked[: self.rank],
            "nth": ranked[self.rank - 1 : self.rank],
        }.get(self.method, ranked if self.needs_alignments else [])
        weights = [count if self.method == "weighted" else 1 for _, count in selected]
        total = sum(weights)
        return [
            (token, weight / total) for (token, _), weight in zip(selected, weights, strict=True)
        ]


def build_child_embeddings(
    child: Vocabulary,
    embedding_init: EmbeddingInit,
    replaced: Sequence[EmbeddingMatrix],
    aligned: EmbeddingMatrix,
    alignments: SubwordAlignments,
) -> tuple[Tensor, np.ndarray]:
    """Returns the embeddings `[vocab_size, embed_dim]`, and each row's index in `ORIGINS`.

    A subword that occurs in a `replaced` matrix is copied from the first such matrix. The parent
    tokens of `alignments` are rows of `aligned`.
    """
    regular_embeddings = replaced[0].weight[len(SPECIAL_SUBWORDS) : -1]
    embeddings = torch.randn(len(child), regular_embeddings.shape[1]) * regular_embeddings.std()
    origins = np.full(len(child), ORIGINS.index("random"))

    weighted_parents = {
        token: token_weights
        for token, ranked in alignments.items()
        if (token_weights := embedding_init.compute_weights(ranked))
    }
    if weighted_parents:
        parent_tokens, weights = zip(*chain.from_iterable(weighted_parents.values()), strict=True)
        offsets = torch.tensor([*accumulate(map(len, weighted_parents.values()), initial=0)][:-1])
        embeddings[list(weighted_parents)] = F.embedding_bag(
            torch.tensor(parent_tokens),
            aligned.weight,
            offsets,
            mode="sum",
            per_sample_weights=torch.tensor(weights),
        )
        origins[list(weighted_parents)] = ORIGINS.index("aligned")

    copied = (
        [*SPECIAL_SUBWORDS, MASK_SUBWORD] if embedding_init.method == "random" else child.subwords
    )
    for vocabulary, matrix in reversed(replaced):
        common_subwords = [subword for subword in copied if subword in vocabulary.ids]
        child_tokens = [child.ids[subword] for subword in common_subwords]
        embeddings[child_tokens] = matrix[[vocabulary.ids[subword] for subword in common_subwords]]
        origins[child_tokens] = ORIGINS.index("identical")
    return embeddings, origins


def format_coverage(origins: np.ndarray, counts: np.ndarray) -> str:
    """Formats each origin's fraction of the types and the tokens in `counts` `[vocab_size]`."""
    origins, counts = origins[len(SPECIAL_SUBWORDS) :], counts[len(SPECIAL_SUBWORDS) : len(origins)]
    types, tokens = (
        np.bincount(origins, weights, len(ORIGINS)) / weights.sum()
        for weights in (counts > 0, counts)
    )
    return "; ".join(
        f"{name} {type_fraction:.1%} of types, {token_fraction:.1%} of tokens"
        for name, type_fraction, token_fraction in zip(ORIGINS, types, tokens, strict=True)
    )
