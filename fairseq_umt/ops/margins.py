"""Margin scores within a batch, without host synchronization."""

import torch
from torch import Tensor

from fairseq_umt.ops import native

_MIN_DENOMINATOR = 0.05  # the mean cosine of few centered vectors can be 0


def compute_batch_margins(cosines: Tensor, group_ids: Tensor, k: int) -> Tensor:
    """Returns each pair's cosine divided by the mean cosine of its k nearest neighbors.

    Args:
        cosines: `[batch_size, batch_size]` source-target cosines, with the pairs on the diagonal.
        group_ids: `[batch_size]`. Neighbors, in both directions, must have the pair's group id.
    """
    native.check_tensor("group_ids", group_ids, torch.int64, None)
    batch_size = len(group_ids)
    native.check_tensor("cosines", cosines, torch.float32, batch_size, batch_size)
    if k < 1:
        raise ValueError(f"k must be positive, not {k}")
    if not native.can_launch(cosines.device, "batch_margins"):
        return _run_reference(cosines, group_ids, k)
    margins = cosines.new_empty(batch_size)
    native.launch(
        "batch_margins",
        batch_size,
        cosines=cosines,
        group_ids=group_ids,
        margins=margins,
        batch_size=batch_size,
        k=k,
        min_denominator=_MIN_DENOMINATOR,
    )
    return margins


def _run_reference(cosines: Tensor, group_ids: Tensor, k: int) -> Tensor:
    in_group = cosines.masked_fill(group_ids[:, None] != group_ids, -torch.inf)
    top_k = torch.stack(
        [matrix.topk(min(k, len(matrix))).values for matrix in (in_group, in_group.T)]
    )
    neighbor_means = top_k.masked_fill(top_k.isinf(), torch.nan).nanmean(2).mean(0)
    return cosines.diagonal() / neighbor_means.clamp(min=_MIN_DENOMINATOR)
