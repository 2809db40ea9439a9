"""Exact nearest neighbors in both directions, from one pass over the similarity tiles."""

from typing import Protocol

import torch
from torch import Tensor

from fairseq_umt.errors import InputError
from fairseq_umt.ops import native
from fairseq_umt.ops.nearest.blocks import Neighbors, PairDropout, VectorBlock, search_reference
from fairseq_umt.ops.nearest.candidates import get_candidate_count, search_blocks

MAX_NEIGHBORS = 128
DEFAULT_MEMORY_BYTES = 2**31
_REFERENCE_BLOCK_SIZE = 4096


class VectorSource(Protocol):
    """A float32 tensor `[vector_count, dim]`, or an object that reads its slices from a file."""

    def __len__(self) -> int: ...

    def __getitem__(self, rows: slice, /) -> Tensor: ...


def validate_neighbor_count(k: int) -> None:
    """Raises `InputError` unless `k` is a supported number of neighbors."""
    if not 1 <= k <= MAX_NEIGHBORS:
        raise InputError(f"k must be between 1 and {MAX_NEIGHBORS}, not {k}")


def find_nearest_neighbors(
    left: VectorSource,
    right: VectorSource,
    k: int,
    *,
    biases: tuple[Tensor, Tensor] | None = None,
    dropping: PairDropout = PairDropout(),  # noqa: B008
    device: torch.device | str = "cpu",
    precision: torch.dtype = torch.float32,
    memory: int = DEFAULT_MEMORY_BYTES,
) -> tuple[Neighbors, Neighbors]:
    """Returns the k largest dot products of each row of `left` in `right`, and the reverse.

    The results are on the CPU. If the other matrix has fewer than k rows, all are returned.

    Args:
        left, right: `[left_count, dim]` and `[right_count, dim]` vectors.
        biases: `[left_count]` and `[right_count]`, added to a vector's score as a neighbor.
        dropping: Random exclusion of pairs. An excluded pair scores -inf.
        precision: The dtype of the candidate search, which affects speed but not the results.
        memory: Approximate working memory in bytes, excluding the results.
    """
    validate_neighbor_count(k)
    native.check_tensor("left", left[:1], torch.float32, None, None)
    dim = left[:1].shape[1]
    native.check_tensor("right", right[:1], torch.float32, None, dim)
    biases = biases or (torch.zeros(len(left)), torch.zeros(len(right)))
    for bias, matrix in zip(biases, (left, right), strict=True):
        native.check_tensor("biases", bias, torch.float32, len(matrix))
    # Queries that a low-precision search cannot verify are searched again in float32.
    kernels = [native.get_kernel_name("top_k_candidates", x) for x in (precision, torch.float32)]
    is_native = native.can_launch(torch.device(device), *kernels)
    bytes_per_row = 12 * dim + 60 * get_candidate_count(k)  # 3 copies and candidates
    block_size = max(memory // (2 * bytes_per_row), 1) if is_native else _REFERENCE_BLOCK_SIZE

    def load_block(matrix: VectorSource, bias: Tensor, start: int) -> VectorBlock:
        vectors = matrix[start : start + block_size].to(device).contiguous()
        ids = torch.arange(start, start + len(vectors), device=device)
        return VectorBlock(vectors, bias[start : start + block_size].to(device), ids)

    left_results: dict[int, Neighbors] = {}
    right_results: dict[int, Neighbors] = {}
    for row in range(0, len(left), block_size):
        left_block = load_block(left, biases[0], row)
        for column in range(0, len(right), block_size):
            arguments = left_block, load_block(right, biases[1], column), k, dropping
            forward, backward = (
                search_blocks(*arguments, precision) if is_native else search_reference(*arguments)
            )
            left_results[row] = merge_top_k(left_results.get(row), forward, column, k)
            right_results[column] = merge_top_k(right_results.get(column), backward, row, k)
    return concat_neighbors([*left_results.values()], 0), concat_neighbors(
        [*right_results.values()], 0
    )


def merge_top_k(
    current: Neighbors | None, candidates: Neighbors, index_offset: int, k: int
) -> Neighbors:
    """Merges `candidates`, whose indices start at `index_offset`, into the top k on the CPU."""
    candidates = Neighbors(candidates.scores.cpu(), candidates.indices.cpu() + index_offset)
    return (
        candidates
        if current is None
        else concat_neighbors([current, candidates], 1).select_top_k(k)
    )


def concat_neighbors(parts: list[Neighbors], dim: int) -> Neighbors:
    """Concatenates results along the queries (`dim` 0) or the neighbors (`dim` 1)."""
    return Neighbors(*(torch.cat(field, dim) for field in zip(*parts, strict=True)))
