"""Centering and whitening of one language's sentence vectors."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from fairseq_umt.checkpoints.sentence_head import SentenceHead
from fairseq_umt.data.corpus import Corpus
from fairseq_umt.data.pretraining import LanguageCorpus
from fairseq_umt.embeddings.sentence.pooling import pool_layers
from fairseq_umt.nn.transformer import Transformer

_SAMPLE_SIZE = 2000  # sentences
_SHRINKAGE = 0.3  # of the mean variance, added in every direction


class Whitener:
    """Accumulates statistics of `[num_vectors, dim]` chunks, then centers or whitens vectors.

    Most of an encoder's variance is in a few directions that carry little meaning.
    """

    def __init__(self, dim: int, center: bool, whiten: bool) -> None:
        """`whiten` implies `center`. With neither, vectors are returned unchanged."""
        self.dim, self.is_enabled, self._whitens = dim, center or whiten, whiten
        self._count = 0
        self._sum = torch.zeros(dim, dtype=torch.float64)
        self._products = torch.zeros((dim, dim) if whiten else 0, dtype=torch.float64)

    @classmethod
    def fit(cls, vectors: Tensor, center: bool, whiten: bool) -> "Whitener":
        """Returns a whitener with the statistics of `vectors`."""
        whitener = cls(vectors.shape[1], center, whiten)
        whitener.update(vectors)
        return whitener

    def update(self, vectors: Tensor) -> None:
        """Adds `vectors` to the statistics. Call it only before the first transformation."""
        if self.is_enabled:
            vectors = vectors.double()
            self._count += len(vectors)
            self._sum += vectors.sum(0)
            if self._whitens:
                self._products += vectors.T @ vectors

    @cached_property
    def mean(self) -> Tensor:
        """The `[dim]` float64 mean."""
        return self._sum / self._count

    @cached_property
    def whitening_matrix(self) -> Tensor:
        """The `[dim, dim]` ZCA matrix. It is symmetric, so two languages stay in one space."""
        covariance = self._products / self._count - self.mean.outer(self.mean)
        variances, axes = torch.linalg.eigh(covariance)
        # The covariance of few vectors is a noisy estimate, so it is regularized more.
        ridge = (_SHRINKAGE + len(axes) / self._count) * variances.mean().clamp(min=1e-30)
        return ((axes * (variances.clamp(min=0) + ridge).rsqrt()) @ axes.T).float()

    def __call__(self, vectors: Tensor) -> Tensor:
        if not self._count:
            return vectors
        centered = vectors - self.mean.float()
        return centered @ self.whitening_matrix if self._whitens else centered


def estimate_whitening_matrix(
    model: Transformer,
    texts: Sequence[LanguageCorpus],
    layer: int,
    head: SentenceHead | None = None,
) -> Tensor:
    """Returns one `[dim, dim]` matrix for `layer`, pooled by `head` or the mean, from samples."""
    dim = head.output_dim if head else model.config.embed_dim
    whitener = Whitener(dim, center=True, whiten=True)
    inference_model = model.copy_for_inference()
    for text in texts:
        sample = np.random.default_rng(0).permutation(len(text.corpus))[
            : _SAMPLE_SIZE // len(texts)
        ]
        (vectors,) = pool_layers(
            inference_model,
            Corpus.from_sentences([*text.corpus.iter_sentences(sample)]),
            text.language,
            [layer],
            head,
        )
        whitener.update(vectors - vectors.mean(0))
    return whitener.whitening_matrix.to(model.device)
