"""Fused output projection and cross-entropy, which does not store the logits."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from fairseq_umt.ops import native

_MAX_LOGITS_PER_CHUNK = 2**28


def linear_cross_entropy(
    states: Tensor,
    weight: Tensor,
    bias: Tensor,
    targets: Tensor,
    token_weights: Tensor,
    smoothing: float,
) -> tuple[Tensor, Tensor]:
    """Computes the label-smoothed cross-entropy of `linear(states, weight, bias)`.

    Args:
        states: `[token_count, embed_dim]` decoder output.
        weight, bias: `[vocab_size, embed_dim]` and `[vocab_size]` output projection.
        targets: `[token_count]` token ids.
        token_weights: `[token_count]` float32 weight of each token's loss.
        smoothing: Probability mass of the uniform distribution.

    Returns:
        The weighted sum of the losses in nats, and unweighted statistics `[token_count, 3]`:
        smoothed loss, negative log-likelihood, and 1 if the target has the largest logit.
    """
    native.check_tensor("states", states, states.dtype, None, None)
    native.check_tensor("targets", targets, torch.int64, len(states))
    native.check_tensor("token_weights", token_weights, torch.float32, len(states))
    arguments = states, weight, bias, targets, token_weights, smoothing
    if native.can_launch(states.device, native.get_kernel_name("cross_entropy", states.dtype)):
        return _LinearCrossEntropy.apply(*arguments, torch.is_grad_enabled())
    return _run_reference(*arguments)


def _run_reference(
    states: Tensor,
    weight: Tensor,
    bias: Tensor,
    targets: Tensor,
    token_weights: Tensor,
    smoothing: float,
) -> tuple[Tensor, Tensor]:
    logits = F.linear(states, weight.to(states.dtype), bias.to(states.dtype)).float()
    losses = F.cross_entropy(logits, targets, reduction="none", label_smoothing=smoothing)
    is_correct = logits.gather(1, targets[:, None])[:, 0] == logits.amax(1)
    statistics = losses, F.cross_entropy(logits, targets, reduction="none"), is_correct
    return losses @ token_weights, torch.stack(statistics, 1).detach()


class _LinearCrossEntropy(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        states: Tensor,
        weight: Tensor,
        bias: Tensor,
        targets: Tensor,
        token_weights: Tensor,
        smoothing: float,
        needs_gradients: bool,
    ) -> tuple[Tensor, Tensor]:
        cast_weight, cast_bias = weight.to(states.dtype), bias.to(states.dtype)
        statistics = token_weights.new_empty(len(states), 3)
        if needs_gradients:
            ctx.gradients = [
                torch.empty_like(states),
                torch.zeros_like(weight),
                torch.zeros_like(bias),
            ]
        chunk_size = max(_MAX_LOGITS_PER_CHUNK // len(weight) // 256, 1) * 256
        for chunk in (
            slice(start, start + chunk_size) for start in range(0, len(states), chunk_size)
        ):
            logits = F.linear(states[chunk], cast_weight, cast_bias)
            native.launch(
                native.get_kernel_name("cross_entropy", logits.dtype),
                len(logits),
                logits=logits,
                targets=targets[chunk],
                weights=token_weights[chunk],
                statistics=statistics[chunk],
                vocab_size=len(weight),
                smoothing=smoothing,
            )
            if needs_gradients:
                torch.mm(logits, cast_weight, out=ctx.gradients[0][chunk])
                if weight.requires_grad:
                    ctx.gradients[1] += logits.T @ states[chunk]
                ctx.gradients[2] += logits.sum(0)
        ctx.mark_non_differentiable(statistics)
        return statistics[:, 0] @ token_weights, statistics

    @staticmethod
    def backward(ctx: Any, grad_loss: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
        gradients, ctx.gradients = ctx.gradients, None
        return *(gradient.mul_(grad_loss) for gradient in gradients), None, None, None, None
