"""Masked language modeling, on monolingual text (MLM) or concatenated pairs (TLM)."""

from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from fairseq_umt.ops.mask import MaskedTokens, mask_words
from fairseq_umt.ops.noise import SentenceBatch
from fairseq_umt.training.objectives.batch import NO_METRICS, Metrics, ObjectiveBatch


class MaskedBatch(NamedTuple):
    """Masked tokens, with the language id and position of each."""

    masking: MaskedTokens
    languages: Tensor  # [batch_size, seq_len]
    positions: Tensor  # [batch_size, seq_len]
    mask_probability: float  # the expected fraction of tokens with a loss
    metrics: Metrics = NO_METRICS


@dataclass(frozen=True)
class MaskedLm:
    """Selects each word for prediction with `mask_probability`."""

    mask_probability: float
    word_start_mask: Tensor  # [num_languages, vocab_size]; all true to mask single tokens

    def __call__(self, batch: ObjectiveBatch, seed: Tensor) -> MaskedBatch:
        languages = batch["languages"]
        sentences = SentenceBatch(
            batch["target"], batch["ids"], languages[:, 0].contiguous(), self.word_start_mask, seed
        )
        return MaskedBatch(
            mask_words(sentences, self.mask_probability),
            languages,
            batch["positions"],
            self.mask_probability,
        )
