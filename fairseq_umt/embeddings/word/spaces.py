"""Word vector spaces, and the linear maps between them."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

PHRASE_SEPARATOR = "_"  # between the words of a phrase
_CENTERING_WORDS = 1000


@dataclass(frozen=True)
class WordVectors:
    """The vectors and frequencies of the words, and any phrases, of one language."""

    words: list[str]  # most frequent first
    vectors: Tensor  # [word_count, dim]
    log_frequencies: Tensor  # [word_count], of relative frequencies

    @classmethod
    def from_ranked_words(cls, words: list[str], vectors: Tensor) -> "WordVectors":
        """Estimates the frequencies from the order of `words` by Zipf's law."""
        return cls(words, vectors, (1 / torch.arange(3.0, len(words) + 3)).log() - 2)

    def select_rows(self, rows: list[int]) -> "WordVectors":
        """Returns the entries at the indices `rows`."""
        return WordVectors(
            [self.words[row] for row in rows], self.vectors[rows], self.log_frequencies[rows]
        )

    def index_lowercase_words(self) -> dict[str, int]:
        """Maps each lowercased word to the row of its most frequent spelling."""
        return {word.lower(): row for row, word in reversed(list(enumerate(self.words)))}

    def select_single_words(self) -> "WordVectors":
        """Returns the entries that are not phrases."""
        return self.select_rows(
            [row for row, word in enumerate(self.words) if len(split_phrase(word)) == 1]
        )


def split_phrase(phrase: str) -> list[str]:
    """Returns the words of an entry, such as `of_the`."""
    parts = phrase.split(PHRASE_SEPARATOR)
    return parts if all(parts) else [phrase]


class VectorTransform(NamedTuple):
    """Normalizes vectors, subtracts `mean`, multiplies by `matrix` and normalizes again."""

    mean: Tensor  # [dim]
    matrix: Tensor  # [dim, dim]

    @classmethod
    def fit_normalization(cls, vectors: Tensor) -> "VectorTransform":
        """Returns the transform that only centers the most frequent of `vectors`."""
        return cls(F.normalize(vectors[:_CENTERING_WORDS]).mean(0), torch.eye(vectors.shape[1]))

    def __call__(self, vectors: Tensor) -> Tensor:
        return F.normalize((F.normalize(vectors) - self.mean) @ self.matrix)

    def transform_space(self, space: WordVectors) -> WordVectors:
        """Returns `space` with transformed vectors."""
        return replace(space, vectors=self(space.vectors))


def normalize_space(space: WordVectors) -> WordVectors:
    """Returns `space` with centered unit vectors."""
    return VectorTransform.fit_normalization(space.vectors).transform_space(space)


def solve_procrustes(x: Tensor, z: Tensor, pairs: Tensor) -> Tensor:
    """Returns the rotation `[dim, dim]` of `x` onto `z` for the rows `pairs` `[2, pair_count]`."""
    u, _, vt = torch.linalg.svd(x[pairs[0]].T @ z[pairs[1]])
    return u @ vt


def compute_reweighted_maps(x: Tensor, z: Tensor, pairs: Tensor) -> tuple[Tensor, Tensor]:
    """Returns VecMap's maps `[dim, dim]` of `x` and `z`: whiten, rotate, reweight, de-whiten."""

    def compute_whitening(paired: Tensor) -> tuple[Tensor, Tensor]:
        variances, axes = torch.linalg.eigh(paired.T @ paired)
        # A small vocabulary does not span the space.
        deviations = variances.clamp(min=1e-4 * float(variances[-1])).sqrt()
        return (axes / deviations) @ axes.T, (axes * deviations) @ axes.T

    (whiten_x, dewhiten_x), (whiten_z, dewhiten_z) = (
        compute_whitening(x[pairs[0]]),
        compute_whitening(z[pairs[1]]),
    )
    u, s, vt = torch.linalg.svd((x[pairs[0]] @ whiten_x).T @ (z[pairs[1]] @ whiten_z))

    def compose_map(whiten: Tensor, dewhiten: Tensor, rotation: Tensor) -> Tensor:
        return whiten @ (rotation * s.sqrt()) @ rotation.T @ dewhiten @ rotation

    return compose_map(whiten_x, dewhiten_x, u), compose_map(whiten_z, dewhiten_z, vt.T)
