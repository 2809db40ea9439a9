"""The supervised translation objective."""

from torch import Tensor

from fairseq_umt.training.objectives.batch import ObjectiveBatch, PairBatch


def build_supervised_pairs(batch: ObjectiveBatch, seed: Tensor) -> PairBatch:
    """Returns the pairs of `batch` unchanged; `seed` is unused."""
    return PairBatch(batch["source"], batch["target"], batch["languages"])
