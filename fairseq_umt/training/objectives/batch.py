"""The input and output types of objectives."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Protocol

import torch
import torch.nn.functional as F
from torch import Tensor

from fairseq_umt.data.symbols import PAD

ObjectiveBatch = Mapping[str, Tensor]
Metrics = Mapping[str, Tensor]  # counts for the log
NO_METRICS: Metrics = {}


class PairBatch(NamedTuple):
    """Padded sentence pairs, with optional per-row loss weights."""

    source: Tensor  # [batch_size, source_seq_len]
    target: Tensor  # [batch_size, target_seq_len]
    languages: Tensor  # [batch_size, 2] source and target language ids
    metrics: Metrics = NO_METRICS
    weights: Tensor | None = None  # [batch_size]


class CriterionInput(Protocol):
    """The output of an objective, whose type depends on the task's criterion."""

    @property
    def metrics(self) -> Metrics: ...


Objective = Callable[[ObjectiveBatch, Tensor], CriterionInput]  # also takes the update's seed


def concat_padded(batches: Sequence[Tensor]) -> Tensor:
    """Concatenates `[batch_size, seq_len]` token tensors, padded to the largest `seq_len`."""
    seq_len = max(tokens.shape[1] for tokens in batches)
    return torch.cat(
        [F.pad(tokens, (0, seq_len - tokens.shape[1]), value=PAD) for tokens in batches]
    )
