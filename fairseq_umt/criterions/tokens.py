"""The base class of the criterions: cross-entropy over groups of tokens."""

import torch
import torch.nn.functional as F
from fairseq.criterions import FairseqCriterion
from torch import Tensor

from fairseq_umt.data.symbols import PAD
from fairseq_umt.nn.transformer import Transformer
from fairseq_umt.ops.cross_entropy import linear_cross_entropy


class TokenCriterion(FairseqCriterion):
    """`forward(model, groups, weights)` takes one batch and one weight for each objective.

    It returns the result of `compute_loss`.
    """

    label_smoothing = 0.0

    def compute_loss(
        self,
        model: Transformer,
        states: Tensor,
        targets: Tensor,
        group_ids: Tensor,
        weights: Tensor,
        output_layer: Tensor,
        token_weights: Tensor | float = 1.0,
    ) -> tuple[Tensor, Tensor]:
        """Returns the weighted sum of token losses, and `[num_groups, 4]` unweighted sums.

        The sums are of smoothed loss, negative log-likelihood, correct tokens and tokens, without
        padding. `states` is `[num_tokens, embed_dim]` and `weights` is `[num_groups]`; `targets`,
        `group_ids` and `token_weights` are `[num_tokens]`.
        """
        is_member = (group_ids == torch.arange(len(weights), device=group_ids.device)[:, None]) & (
            targets != PAD
        )
        output = output_layer, model.output_bias
        loss, statistics = linear_cross_entropy(
            states,
            *output,
            targets,
            token_weights * (weights @ is_member.float()),
            self.label_smoothing,
        )
        return loss, is_member.float() @ F.pad(statistics, (0, 1), value=1.0)

    @staticmethod
    def logging_outputs_can_be_summed() -> bool:
        """Lets fairseq all-reduce the logs instead of gathering them."""
        return True
