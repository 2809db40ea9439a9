"""The loss of the pretraining objectives. Only masked positions reach the output layer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from fairseq.criterions import register_criterion
from fairseq.dataclass import FairseqDataclass
from torch import Tensor

from fairseq_umt.criterions.tokens import TokenCriterion
from fairseq_umt.data.symbols import PAD
from fairseq_umt.nn.transformer import Transformer
from fairseq_umt.ops.layout import BatchLayout
from fairseq_umt.training.contrastive_loss import compute_contrastive_loss
from fairseq_umt.training.objectives.contrastive import ContrastiveBatch
from fairseq_umt.training.objectives.masked_lm import MaskedBatch

_PRIOR_PSEUDOCOUNT = 0.1


@dataclass
class MaskedLmCriterionConfig(FairseqDataclass):
    """The criterion has no options."""


@register_criterion("umt_masked_lm", dataclass=MaskedLmCriterionConfig)
class UmtMaskedLmCriterion(TokenCriterion):
    """The masked-LM loss, with an optional contrastive loss."""

    priors: Tensor | None = None  # [vocab_size, num_languages rounded up to a multiple of 8]

    def set_unigram_priors(self, counts: Tensor) -> None:
        """Adds each language's unigram log-probabilities to its logits.

        `counts` is `[num_languages, vocab_size]`. With the priors, the embeddings need not encode
        the language, so those of translations converge sooner.
        """
        smoothed = counts + _PRIOR_PSEUDOCOUNT
        priors = (smoothed / smoothed.mean(1, keepdim=True)).log().T
        self.priors = torch.nn.functional.pad(priors, (0, -len(counts) % 8))  # for tensor cores

    def forward(
        self, model: Transformer, groups: Sequence[Any], weights: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Each group is a `MaskedBatch`, except that the last may be a `ContrastiveBatch`."""
        if not isinstance(groups[-1], ContrastiveBatch):
            return self._compute_masked_loss(model, groups, weights)
        loss, sums = compute_contrastive_loss(model, groups[-1])
        loss, sums = weights[-1] * loss, sums[None]
        if len(groups) == 1:
            return loss, sums
        masked_loss, masked_sums = self._compute_masked_loss(model, groups[:-1], weights[:-1])
        return masked_loss + loss, torch.cat([masked_sums, sums])

    def _compute_masked_loss(
        self, model: Transformer, groups: Sequence[MaskedBatch], weights: Tensor
    ) -> tuple[Tensor, Tensor]:
        # Windows are much longer than pairs, so each group is encoded separately.
        masked_states, targets, masked_languages = [], [], []
        for masking, languages, positions, *_ in groups:
            states, layout = model.encode(masking.tokens, languages, positions)
            target_layout = BatchLayout(masking.targets != PAD)
            masked_states.append(
                states.index_select(
                    0, target_layout.pack(layout.flat_indices.gather(1, masking.positions))
                )
            )
            targets.append(target_layout.pack(masking.targets, padding_value=PAD))
            masked_languages.append(target_layout.pack(languages.gather(1, masking.positions)))
        token_groups = torch.cat(
            [torch.full_like(group_targets, index) for index, group_targets in enumerate(targets)]
        )
        # The step divides by all tokens, of which only `mask_probability` have a loss.
        scaled_weights = torch.stack(
            [weight / group.mask_probability for weight, group in zip(weights, groups, strict=True)]
        )

        states = model.head(torch.cat(masked_states))
        output_layer: Tensor = model.output_layer
        if self.priors is not None:  # as extra columns, so that the output product adds them
            language_ids = torch.arange(self.priors.shape[1], device=states.device)
            states = torch.cat([states, torch.cat(masked_languages)[:, None] == language_ids], 1)
            output_layer = torch.cat([output_layer, self.priors], 1)
        return self.compute_loss(
            model, states, torch.cat(targets), token_groups, scaled_weights, output_layer
        )
