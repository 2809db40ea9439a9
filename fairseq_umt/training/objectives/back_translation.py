"""The back-translation objective: reconstructs a sentence from the model's translation of it."""

import torch
from torch import Tensor

from fairseq_umt.generation.greedy import LengthLimit, build_allowed_token_mask
from fairseq_umt.nn.transformer import HiddenStates
from fairseq_umt.ops.next_token import SamplingConfig
from fairseq_umt.training.inference_model import InferenceModel
from fairseq_umt.training.objectives.batch import ObjectiveBatch, PairBatch


class BackTranslation:
    """Generates the sources of all directions in one decoding pass. Temperature 0 is greedy."""

    def __init__(
        self, inference_model: InferenceModel, limit: LengthLimit, temperature: float
    ) -> None:
        self._inference_model = inference_model
        self.inference_model = inference_model.model
        self._limit = limit
        self._temperature = temperature
        # Masking the tokens that a language never uses discourages copying early in training.
        counts = inference_model.token_counts
        self._allowed_token_mask = build_allowed_token_mask(self.inference_model) & (
            (counts > 0) | ~counts.any(1, keepdim=True)
        )

    def __call__(self, batch: ObjectiveBatch, seed: Tensor) -> PairBatch:
        """Returns pairs of the generated sources and `batch["target"]`."""
        return self.generate_with_states(batch, seed)[0]

    def generate_with_states(
        self, batch: ObjectiveBatch, seed: Tensor
    ) -> tuple[PairBatch, HiddenStates]:
        """Returns the pairs, and the encoder states of the text that was translated.

        That text is the target, or its real source in cross-translation.
        """
        self._inference_model.sync_weights()
        target, languages = batch["target"], batch["languages"]
        direction = torch.stack([batch.get("read_language", languages[:, 1]), languages[:, 0]], 1)
        source, states = self._inference_model.translate(
            batch.get("source", target),
            direction,
            self._limit,
            self._allowed_token_mask,
            batch["ids"],
            SamplingConfig(self._temperature, seed),
        )
        counts = *source.statistics.sum(0), target.new_full((), len(target))
        metrics = dict(zip(("tokens", "copied", "wrong", "sentences"), counts, strict=True))
        return PairBatch(source.tokens, target, languages, metrics), states
