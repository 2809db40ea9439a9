"""The contrastive objective: retrieves each sentence's translation from within the batch."""

from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from fairseq_umt.embeddings.sentence.pooling import Pooler
from fairseq_umt.nn.transformer import HiddenStates
from fairseq_umt.training.objectives.batch import NO_METRICS, Metrics, ObjectiveBatch, PairBatch


class ContrastiveBatch(NamedTuple):
    """Sentence pairs, and the settings of their contrastive loss."""

    pairs: PairBatch
    layer: int
    whitening: Tensor  # [dim, dim], where dim is that of the pooled vectors
    temperature: float
    pool: Pooler = HiddenStates.pool
    metrics: Metrics = NO_METRICS


@dataclass(frozen=True)
class Contrastive:
    """Compares whitened mean states of encoder `layer`; `temperature` divides the cosines."""

    layer: int
    whitening: Tensor
    temperature: float
    pool: Pooler = HiddenStates.pool

    def __call__(self, batch: ObjectiveBatch, seed: Tensor) -> ContrastiveBatch:
        pairs = PairBatch(batch["source"], batch["target"], batch["languages"])
        return ContrastiveBatch(pairs, self.layer, self.whitening, self.temperature, self.pool)
