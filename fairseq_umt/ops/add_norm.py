"""Fused dropout, residual addition and layer normalization."""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from fairseq_umt.ops import native
from fairseq_umt.ops.random import Random


class NormConfig(NamedTuple):
    """The dropout probability, the variance epsilon and the position of the layer norm."""

    dropout: float
    epsilon: float
    post_norm: bool


def add_norm(
    branch: Tensor,
    residual: Tensor,
    weight: Tensor,
    bias: Tensor,
    settings: NormConfig,
    seed: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Computes `layer_norm(residual + dropout(branch))`.

    Args:
        branch: `[token_count, embed_dim]` output of a sublayer.
        residual: `[token_count, embed_dim]` float32 residual stream.
        weight, bias: `[embed_dim]` float32 parameters of the layer norm.
        seed: `[1]` int64 dropout seed. By default it is drawn from PyTorch's generator.

    Returns:
        The normalized sum in the dtype of `branch`, and the next float32 residual: the sum in a
        pre-norm model, the normalized sum in a post-norm model.
    """
    native.check_tensor("residual", residual, torch.float32, None, None)
    native.check_tensor("branch", branch, branch.dtype, *residual.shape)
    native.check_tensor("weight", weight, torch.float32, residual.shape[1])
    native.check_tensor("bias", bias, torch.float32, residual.shape[1])
    if seed is None:
        seed = torch.empty(1, dtype=torch.int64, device=branch.device)
        if settings.dropout > 0:
            seed.random_()
    else:
        native.check_tensor("seed", seed, torch.int64, 1)
    kernels = [native.get_kernel_name("add_norm", branch.dtype)]
    if native.needs_gradient(branch, residual, weight, bias):
        kernels.append(native.get_kernel_name("add_norm_backward", branch.dtype))
    if native.can_launch(branch.device, *kernels):
        return _AddNorm.apply(branch, residual, weight, bias, seed, settings)
    return _run_reference(branch, residual, weight, bias, seed, settings)


def _run_reference(
    branch: Tensor,
    residual: Tensor,
    weight: Tensor,
    bias: Tensor,
    seed: Tensor,
    settings: NormConfig,
) -> tuple[Tensor, Tensor]:
    update = branch.float()
    if settings.dropout > 0:
        rows, columns = (torch.arange(size, device=branch.device) for size in branch.shape)
        is_kept = Random.from_ids(seed, rows).uniform(columns) >= settings.dropout
        update = update * is_kept / (1 - settings.dropout)
    summed = residual + update
    normalized = F.layer_norm(summed, weight.shape, weight, bias, settings.epsilon)
    return normalized.to(branch.dtype), normalized if settings.post_norm else summed


class _AddNorm(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        branch: Tensor,
        residual: Tensor,
        weight: Tensor,
        bias: Tensor,
        seed: Tensor,
        settings: NormConfig,
    ) -> tuple[Tensor, Tensor]:
        row_count, embed_dim = branch.shape
        summed, normalized = torch.empty_like(residual), torch.empty_like(branch)
        next_residual = torch.empty_like(residual) if settings.post_norm else summed
        moments = residual.new_empty(row_count, 2)
        native.launch(
            native.get_kernel_name("add_norm", branch.dtype),
            row_count,
            seed=seed,
            dropout_probability=settings.dropout,
            branch=branch,
            residual=residual,
            weight=weight,
            bias=bias,
            summed=summed,
            next_residual=next_residual,
            normalized=normalized,
            moments=moments,
            embed_dim=embed_dim,
            epsilon=settings.epsilon,
            post_norm=settings.post_norm,
        )
        ctx.save_for_backward(seed, summed, moments, weight)
        ctx.settings = settings
        return normalized, next_residual

    @staticmethod
    def backward(
        ctx: Any, grad_normalized: Tensor, grad_next_residual: Tensor
    ) -> tuple[Tensor | None, ...]:
        seed, summed, moments, weight = ctx.saved_tensors
        row_count, embed_dim = summed.shape
        chunk_size = 8 if summed.is_cuda else 64
        chunk_count = -(-row_count // chunk_size)
        grad_normalized = grad_normalized.contiguous()
        grad_branch, grad_residual = torch.empty_like(grad_normalized), torch.empty_like(summed)
        grad_affine = summed.new_empty(chunk_count, 2, embed_dim)
        native.launch(
            native.get_kernel_name("add_norm_backward", grad_normalized.dtype),
            chunk_count,
            seed=seed,
            dropout_probability=ctx.settings.dropout,
            grad_normalized=grad_normalized,
            grad_next_residual=grad_next_residual.contiguous(),
            summed=summed,
            moments=moments,
            weight=weight,
            grad_branch=grad_branch,
            grad_residual=grad_residual,
            grad_affine=grad_affine,
            row_count=row_count,
            chunk_size=chunk_size,
            embed_dim=embed_dim,
            post_norm=ctx.settings.post_norm,
        )
        return grad_branch, grad_residual, *grad_affine.sum(0), None, None
