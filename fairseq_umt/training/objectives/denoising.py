"""The denoising objective: reconstructs a sentence from a corrupted source."""

from dataclasses import dataclass

from torch import Tensor

from fairseq_umt.ops.noise import NoiseConfig, SentenceBatch, add_noise
from fairseq_umt.training.objectives.batch import ObjectiveBatch, PairBatch


@dataclass(frozen=True)
class Denoising:
    """Adds noise to the batch's synthetic source, or to its target if it has no source."""

    noise: NoiseConfig
    word_start_mask: Tensor  # [num_languages, vocab_size]

    def __call__(self, batch: ObjectiveBatch, seed: Tensor) -> PairBatch:
        target, languages = batch["target"], batch["languages"]
        clean = batch.get("source", target)
        sentences = SentenceBatch(
            clean, batch["ids"], languages[:, 0].contiguous(), self.word_start_mask, seed
        )
        return PairBatch(add_noise(sentences, self.noise), target, languages)
