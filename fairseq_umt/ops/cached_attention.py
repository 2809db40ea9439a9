"""Attention of one new token per hypothesis over a KV cache."""

import torch
import torch.nn.functional as F
from torch import Tensor

from fairseq_umt.ops import native


def cached_attention(
    projected: Tensor, cache: Tensor, slots: Tensor, lengths: Tensor, num_heads: int
) -> Tensor:
    """Returns the attention output `[batch_size, embed_dim]`.

    Args:
        projected: `[batch_size, embed_dim]` queries, or `[batch_size, 3 * embed_dim]` queries, keys
            and values. The key and value are first written to the slot of the last position.
        cache: `[capacity, 2 * embed_dim]` keys, then values.
        slots: `[batch_size, max_length]` cache row of each position.
        lengths: `[batch_size]` number of positions in use, including the new one.
    """
    native.check_tensor("cache", cache, projected.dtype, None, None)
    native.check_tensor("slots", slots, torch.int64, None, None)
    batch_size, max_length = slots.shape
    embed_dim = num_heads * (cache.shape[1] // (2 * num_heads))
    has_new_key = projected.shape[-1] == 3 * embed_dim
    native.check_tensor("cache", cache, projected.dtype, None, 2 * embed_dim)
    native.check_tensor(
        "projected", projected, cache.dtype, batch_size, 3 * embed_dim if has_new_key else embed_dim
    )
    native.check_tensor("lengths", lengths, torch.int64, batch_size)
    kernel = native.get_kernel_name("cached_attention", cache.dtype)
    if not native.can_launch(cache.device, kernel):
        return _run_reference(projected, cache, slots, lengths, num_heads)
    output = projected.new_empty(batch_size, embed_dim)
    head_dim = embed_dim // num_heads
    native.launch(
        kernel,
        batch_size * num_heads,
        projected=projected,
        cache=cache,
        slots=slots,
        lengths=lengths,
        output=output,
        capacity=len(cache),
        max_length=max_length,
        head_count=num_heads,
        head_dim=head_dim,
        has_new_key=has_new_key,
        scale=head_dim**-0.5,
    )
    return output


def _run_reference(
    projected: Tensor, cache: Tensor, slots: Tensor, lengths: Tensor, num_heads: int
) -> Tensor:
    batch_size, max_length = slots.shape
    embed_dim = cache.shape[1] // 2
    if projected.shape[1] > embed_dim:
        cache[slots.gather(1, lengths[:, None] - 1)[:, 0]] = projected[:, embed_dim:]
    is_visible = torch.arange(max_length, device=slots.device) < lengths[:, None]
    # Slots beyond a row's length may be uninitialized.
    visible = cache[torch.where(is_visible, slots, slots[:, :1])]
    keys, values = visible.view(batch_size, max_length, 2, num_heads, -1).permute(2, 0, 3, 1, 4)
    queries = projected[:, :embed_dim].reshape(batch_size, num_heads, 1, -1)
    output = F.scaled_dot_product_attention(queries, keys, values, is_visible[:, None, None])
    return output.reshape(batch_size, -1)
