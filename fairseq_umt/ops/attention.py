"""Multi-head attention over whole sentences."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from fairseq_umt.ops import native
from fairseq_umt.ops.layout import BatchLayout

# Excludes cuDNN, which is slow to build a plan for each new shape.
_BACKENDS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


@dataclass
class AttentionMetadata:
    """The layouts and mask of an attention op, shared by all layers of a forward pass."""

    queries: BatchLayout
    keys: BatchLayout
    num_heads: int
    dtype: torch.dtype
    causal: bool = False

    def __call__(self, projected: Tensor, memory: Tensor | None = None) -> Tensor:
        """Returns the attention output `[queries.size, embed_dim]`.

        Args:
            projected: `[queries.size, 3 * embed_dim]` queries, keys and values for self-attention,
                or `[queries.size, embed_dim]` queries for cross-attention.
            memory: `[keys.size, 2 * embed_dim]` keys and values for cross-attention.
        """
        embed_dim = self.num_heads * (
            projected.shape[-1] // (self.num_heads * (3 if memory is None else 1))
        )
        if memory is None:
            native.check_tensor(
                "projected", projected, self.dtype, self.queries.flat_size, 3 * embed_dim
            )
        else:
            native.check_tensor(
                "projected", projected, self.dtype, self.queries.flat_size, embed_dim
            )
            native.check_tensor("memory", memory, self.dtype, self.keys.flat_size, 2 * embed_dim)
        if self.queries.batch_size != self.keys.batch_size or (
            memory is None and self.keys is not self.queries
        ):
            raise ValueError(
                "queries and keys must have the same batch size, and the same layout if memory "
                f"is None; the batch sizes are {self.queries.batch_size} and {self.keys.batch_size}"
            )
        device = projected.device
        kernels = [_get_kernel_name("attention", projected)]
        if native.needs_gradient(projected, memory):
            kernels.append(_get_kernel_name("attention_backward", projected))
        if native.can_launch(device, *kernels) and self._is_supported(
            device, embed_dim // self.num_heads
        ):
            return _Attention.apply(projected, memory, self, embed_dim)
        return self._run_reference(projected, memory, embed_dim)

    def _is_supported(self, device: torch.device, head_dim: int) -> bool:
        """On a GPU, a head must consist of whole bfloat16 MMA tiles and fit in shared memory."""
        if device.type != "cuda":
            return True
        shared_bytes = native.require_extension("attention").get_attention_shared_bytes(
            self.queries.seq_len, self.keys.seq_len, head_dim
        )
        max_shared_bytes = torch.cuda.get_device_properties(device).shared_memory_per_block_optin
        return (
            self.dtype == torch.bfloat16 and head_dim % 16 == 0 and shared_bytes <= max_shared_bytes
        )

    def _run_reference(self, projected: Tensor, memory: Tensor | None, embed_dim: int) -> Tensor:
        def split_heads(flat: Tensor, layout: BatchLayout) -> list[Tensor]:
            padded = layout.unpack(flat).unflatten(
                2, (-1, self.num_heads, embed_dim // self.num_heads)
            )
            return [operand.transpose(1, 2) for operand in padded.unbind(2)]

        operands = split_heads(projected, self.queries)
        if memory is not None:
            operands += split_heads(memory, self.keys)
        queries, keys, values = operands
        # Padding comes last, so a causal mask excludes it for every non-padding token.
        bias = None if self.causal else self._padding_bias
        with sdpa_kernel(_BACKENDS):
            output = F.scaled_dot_product_attention(
                queries, keys, values, bias, is_causal=self.causal
            )
        return self.queries.pack(output.transpose(1, 2).flatten(2))

    @cached_property
    def _padding_bias(self) -> Tensor:
        # With aligned rows, PyTorch need not copy the bias at every call.
        non_padding_mask = F.pad(self.keys.non_padding_mask, (0, -self.keys.seq_len % 16))
        bias = torch.where(non_padding_mask, 0.0, -torch.inf).to(self.dtype)
        return bias[:, None, None, : self.keys.seq_len]


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        projected: Tensor,
        memory: Tensor | None,
        metadata: AttentionMetadata,
        embed_dim: int,
    ) -> Tensor:
        ctx.save_for_backward(projected, memory)
        ctx.attention_metadata, ctx.embed_dim = metadata, embed_dim
        output = _allocate_output(projected, metadata.queries, embed_dim)
        _launch("attention", metadata, embed_dim, projected, memory, output=output)
        return output

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
        projected, memory = ctx.saved_tensors
        metadata, embed_dim = ctx.attention_metadata, ctx.embed_dim
        grad_projected = _allocate_output(projected, metadata.queries, projected.shape[1])
        grad_memory = None
        if memory is not None:
            grad_memory = _allocate_output(memory, metadata.keys, 2 * embed_dim)
        _launch(
            "attention_backward",
            metadata,
            embed_dim,
            projected,
            memory,
            grad_output=grad_output.contiguous(),
            grad_queries=grad_projected,
            grad_keys=_get_keys(grad_projected, grad_memory, embed_dim),
        )
        return grad_projected, grad_memory, None, None


def _allocate_output(like: Tensor, layout: BatchLayout, dim: int) -> Tensor:
    output = like.new_empty(layout.flat_size, dim)
    if layout.is_packed:
        output[layout.non_padding_count :] = 0
    return output


def _get_keys(projected: Tensor, memory: Tensor | None, embed_dim: int) -> Tensor:
    return projected.view(-1)[embed_dim:] if memory is None else memory


def _get_kernel_name(op: str, projected: Tensor) -> str:
    if projected.is_cuda:
        return f"{op}_tensor_cores"
    return native.get_kernel_name(op, projected.dtype)


def _launch(
    op: str,
    metadata: AttentionMetadata,
    embed_dim: int,
    projected: Tensor,
    memory: Tensor | None,
    **tensors: Tensor,
) -> None:
    kernel = _get_kernel_name(op, projected)
    tensors |= {"queries": projected, "keys": _get_keys(projected, memory, embed_dim)}
    if projected.is_cuda:
        for name, tensor in tensors.items():
            if offset := tensor.data_ptr() % 16:
                raise ValueError(
                    f"{kernel}: {name} must be 16-byte aligned, not offset by {offset}"
                )
    head_dim = embed_dim // metadata.num_heads
    native.launch(
        kernel,
        metadata.queries.batch_size * metadata.num_heads,
        **tensors,
        cu_seqlens_q=metadata.queries.cu_seqlens,
        cu_seqlens_k=metadata.keys.cu_seqlens,
        key_lengths=metadata.keys.lengths,
        query_stride=projected.shape[1],
        key_stride=(3 if memory is None else 2) * embed_dim,
        head_count=metadata.num_heads,
        head_dim=head_dim,
        max_seqlen_q=metadata.queries.seq_len,
        max_seqlen_k=metadata.keys.seq_len,
        causal=metadata.causal,
        scale=head_dim**-0.5,
    )
