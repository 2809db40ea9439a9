"""The loss of all translation objectives, from one forward pass."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from fairseq.criterions import register_criterion
from fairseq.dataclass import FairseqDataclass
from fairseq.tasks import FairseqTask
from torch import Tensor

from fairseq_umt.criterions.tokens import TokenCriterion
from fairseq_umt.data.symbols import PAD
from fairseq_umt.nn.transformer import Transformer, shift_targets_right
from fairseq_umt.training.objectives.batch import PairBatch, concat_padded


@dataclass
class TranslationCriterionConfig(FairseqDataclass):
    """The flags of `umt_translation`."""

    label_smoothing: float = field(
        default=0.1, metadata={"help": "probability mass spread uniformly over the vocabulary"}
    )


@register_criterion("umt_translation", dataclass=TranslationCriterionConfig)
class UmtTranslationCriterion(TokenCriterion):
    """Label-smoothed cross-entropy of the target tokens."""

    def __init__(self, task: FairseqTask, label_smoothing: float) -> None:
        super().__init__(task)
        self.label_smoothing = label_smoothing

    def forward(
        self, model: Transformer, groups: Sequence[PairBatch], weights: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Runs all `groups` as one batch; `weights` is `[num_groups]`."""
        targets = concat_padded([pairs.target for pairs in groups])
        languages = torch.cat([pairs.languages for pairs in groups])
        source = model.encode(concat_padded([pairs.source for pairs in groups]), languages[:, 0])
        states, layout = model.decode(shift_targets_right(targets), languages[:, 1], source)

        row_groups = [
            torch.full_like(pairs.languages[:, :1], index) for index, pairs in enumerate(groups)
        ]
        token_groups = layout.pack(torch.cat(row_groups).expand_as(targets))
        token_weights: Tensor | float = 1.0
        if any(pairs.weights is not None for pairs in groups):
            row_weights = [
                weights.new_ones(len(pairs.target)) if pairs.weights is None else pairs.weights
                for pairs in groups
            ]
            token_weights = layout.pack(torch.cat(row_weights)[:, None].expand_as(targets))
        return self.compute_loss(
            model,
            states,
            layout.pack(targets, padding_value=PAD),
            token_groups,
            weights,
            model.output_layer,
            token_weights,
        )
