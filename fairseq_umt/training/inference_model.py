"""The copy of the training model that back-translation and validation decode with."""

import torch
from torch import Tensor

from fairseq_umt.generation.greedy import LengthLimit, build_allowed_token_mask, generate_tokens
from fairseq_umt.nn.transformer import HiddenStates, Transformer
from fairseq_umt.ops.back_translation import (
    BackTranslationBatch,
    build_back_translation_batch,
    compute_unigram_costs,
)
from fairseq_umt.ops.next_token import SamplingConfig


class InferenceModel:
    """Holds `model`, a copy in the compute precision without dropout or gradients.

    `token_counts` is `[num_languages, vocab_size]`, counted in the training text.
    """

    def __init__(self, training_model: Transformer, token_counts: Tensor) -> None:
        self._training_model = training_model
        self.model = training_model.copy_for_inference()
        self.token_counts = token_counts
        self._unigram_costs = compute_unigram_costs(token_counts)

    @torch.no_grad()
    def sync_weights(self) -> None:
        """Copies the training model's current weights in place, as CUDA graphs require."""
        weights = self._training_model.parameters()
        for copy, weight in zip(self.model.parameters(), weights, strict=True):
            copy.copy_(weight)

    def translate_greedy(
        self, source: Tensor, languages: Tensor, limit: LengthLimit
    ) -> BackTranslationBatch:
        """Like `translate`, with greedy search over the whole vocabulary."""
        allowed_token_mask = (
            build_allowed_token_mask(self.model).expand_as(self.token_counts).contiguous()
        )
        sentence_ids = source.new_zeros(len(source))
        greedy = SamplingConfig(0.0, sentence_ids[:1])
        return self.translate(source, languages, limit, allowed_token_mask, sentence_ids, greedy)[0]

    def translate(
        self,
        source: Tensor,
        languages: Tensor,
        limit: LengthLimit,
        allowed_token_mask: Tensor,
        sentence_ids: Tensor,
        sampling: SamplingConfig,
    ) -> tuple[BackTranslationBatch, HiddenStates]:
        """Returns the translations of `source` `[batch_size, seq_len]` and its encoder states.

        `languages` is `[batch_size, 2]` (source, target), `allowed_token_mask` is
        `[num_languages, vocab_size]`, and `sentence_ids` `[batch_size]` seeds the sampling.
        """
        states = self.model.encode(source, languages[:, 0])
        generated = generate_tokens(
            self.model, states, languages[:, 1], limit, allowed_token_mask, sentence_ids, sampling
        )
        return build_back_translation_batch(
            *generated, source, languages, self._unigram_costs
        ), states
