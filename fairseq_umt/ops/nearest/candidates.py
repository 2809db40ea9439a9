"""Search between two blocks: approximate candidates, exact reranking and an error bound."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from fairseq_umt.ops import native
from fairseq_umt.ops.nearest.blocks import Neighbors, PairDropout, VectorBlock

_SEGMENT_SIZE = 16
# The CPU size is not a power of two, so that the columns of a tile use different cache sets.
_TILE_SIZES = {"cpu": 2016, "cuda": 8192}
_ACCUMULATION_ERROR = 2**-14


def get_candidate_count(k: int) -> int:
    """Returns the number of candidates kept per query in a search for k neighbors."""
    return 2 * k + 24


class _Operand(NamedTuple):
    """A block as an operand of the approximate similarity product."""

    block: VectorBlock
    is_left: bool
    factor: Tensor  # [vector_count, padded_dim]
    offsets: Tensor  # [vector_count] exact minus approximate similarity, without rounding
    norms: Tensor  # [vector_count] upper bounds on the norms of the rounded vectors
    errors: Tensor  # [vector_count] norms of the rounding errors
    term_sizes: Tensor  # [vector_count] magnitudes that bound the error of the bias term


def search_blocks(
    left: VectorBlock, right: VectorBlock, k: int, dropping: PairDropout, precision: torch.dtype
) -> tuple[Neighbors, Neighbors]:
    """Returns the exact top k in both directions, selecting candidates in `precision`."""
    operands = _build_operands(left, right, precision)
    results = []
    for queries, keys, candidates in zip(
        operands, operands[::-1], _select_candidates(*operands, k, dropping), strict=True
    ):
        neighbors, is_verified = _rerank(queries, keys, candidates, k)
        if precision != torch.float32 and not is_verified.all():
            unverified = VectorBlock(*(field[~is_verified] for field in queries.block))
            pair = (unverified, keys.block) if queries.is_left else (keys.block, unverified)
            repeated = search_blocks(*pair, k, dropping, torch.float32)[not queries.is_left]
            neighbors.scores[~is_verified], neighbors.indices[~is_verified] = repeated
        results.append(neighbors)
    return results[0], results[1]


def _build_operands(
    left: VectorBlock, right: VectorBlock, precision: torch.dtype
) -> tuple[_Operand, _Operand]:
    """Centers the vectors before rounding, which preserves differences between near-parallel ones.

    With means a and b, x·y = (x - a)·(y - b) + (x - a)·b + (y - b)·a + a·b. Each middle term is
    added to its vector's bias and stored in extra columns, which the other operand multiplies by 1.
    """
    means = left.vectors.mean(0), right.vectors.mean(0)
    centered = left.vectors - means[0], right.vectors - means[1]
    terms = [
        vectors @ mean + block.biases
        for vectors, mean, block in zip(centered, means[::-1], (left, right), strict=True)
    ]
    mean_product = means[0].double() @ means[1].double()

    def build_operand(side: int, block: VectorBlock) -> _Operand:
        rounded = centered[side].to(precision)
        high = terms[side].to(precision)
        low = (terms[side] - high).to(precision)
        columns = [high, low, *[torch.ones_like(high)] * 2]
        extra = torch.stack(columns[2 * side :] + columns[: 2 * side], 1)
        factor = torch.cat([rounded, F.pad(extra, (0, -(rounded.shape[1] + 4) % 8))], 1)
        norms = centered[side].norm(dim=1)
        errors = centered[side].sub_(rounded).norm(dim=1)
        sizes = terms[side].abs() + norms * means[1 - side].norm() / 32
        return _Operand(
            block,
            side == 0,
            factor,
            mean_product - block.biases.double(),
            norms + errors,
            errors,
            sizes,
        )

    return build_operand(0, left), build_operand(1, right)


def _select_candidates(
    left: _Operand, right: _Operand, k: int, dropping: PairDropout
) -> list[Neighbors]:
    """Returns unsorted candidates by approximate similarity. Unused entries have index -1."""
    operands = left, right
    candidates = []
    for queries, keys in zip(operands, operands[::-1], strict=True):
        shape = len(queries.factor), min(get_candidate_count(k), len(keys.factor))
        candidates.append(
            Neighbors(
                queries.norms.new_full(shape, -torch.inf),
                queries.norms.new_full(shape, -1, dtype=torch.int32),
            )
        )
    tile_size = _TILE_SIZES[left.factor.device.type]

    def split_operand(operand: _Operand) -> list[tuple[slice, Tensor]]:
        """Pads to whole segments. Padding can raise a segment's maximum but is never selected."""
        return [
            (
                slice(index * tile_size, index * tile_size + len(chunk)),
                F.pad(chunk, (0, 0, 0, -len(chunk) % _SEGMENT_SIZE))
                if len(chunk) % _SEGMENT_SIZE
                else chunk,
            )
            for index, chunk in enumerate(operand.factor.split(tile_size))
        ]

    def update_candidates(
        side: int, queries: slice, keys: slice, tile: Tensor, maxima: Tensor
    ) -> None:
        query_axis, key_axis = side, 1 - side
        query_ids, key_ids = operands[side].block.ids[queries], operands[1 - side].block.ids[keys]
        scores, indices = candidates[side]
        native.launch(
            native.get_kernel_name("top_k_candidates", tile.dtype),
            len(query_ids),
            tile=tile,
            maxima=maxima,
            query_ids=query_ids,
            key_ids=key_ids,
            scores=scores[queries],
            indices=indices[queries],
            tile_query_stride=tile.stride(query_axis),
            tile_key_stride=tile.stride(key_axis),
            maxima_query_stride=maxima.stride(query_axis),
            maxima_segment_stride=maxima.stride(key_axis),
            key_count=len(key_ids),
            key_offset=keys.start,
            segment_count=maxima.shape[key_axis],
            candidate_count=scores.shape[1],
            seed=dropping.seed,
            drop_probability=dropping.probability,
            is_left=side == 0,
        )

    right_chunks = split_operand(right)
    for rows, left_chunk in split_operand(left):
        for columns, right_chunk in right_chunks:
            tile = left_chunk @ right_chunk.T
            update_candidates(
                0, rows, columns, tile, tile.unflatten(1, (_SEGMENT_SIZE, -1)).amax(1)
            )
            update_candidates(
                1, columns, rows, tile, tile.unflatten(0, (_SEGMENT_SIZE, -1)).amax(0)
            )
    return candidates


def compute_indexed_dots(queries: Tensor, keys: Tensor, indices: Tensor) -> Tensor:
    """Returns float64 dot products of `queries` `[query_count, dim]` and `keys` `[key_count, dim]`.

    `indices` `[query_count, candidate_count]` selects the keys. A negative index gives -inf.
    """
    if not native.can_launch(queries.device, "indexed_dots"):
        columns = [(queries.double() * keys[column]).sum(1) for column in indices.T]
        return torch.stack(columns, 1).masked_fill(indices < 0, -torch.inf)
    dot_products = torch.empty_like(indices, dtype=torch.float64)
    native.launch(
        "indexed_dots",
        len(queries),
        queries=queries,
        keys=keys,
        indices=indices,
        dot_products=dot_products,
        key_count=len(keys),
        candidate_count=indices.shape[1],
        dim=queries.shape[1],
    )
    return dot_products


def _rerank(
    queries: _Operand, keys: _Operand, candidates: Neighbors, k: int
) -> tuple[Neighbors, Tensor]:
    """Returns the top k by exact score, and a mask of the queries whose top k is provably exact."""
    approximate, indices = candidates.scores, candidates.indices.long()
    k = min(k, approximate.shape[1])
    # The error bound has three parts: rounding of the operands (by Cauchy-Schwarz), float32
    # accumulation and the bias terms, and rounding of the tile.
    error_bounds = queries.errors * keys.norms.max() + queries.norms * keys.errors.max()
    error_bounds += _ACCUMULATION_ERROR * (
        queries.norms * keys.norms.max() + queries.term_sizes + keys.term_sizes.max()
    )
    unit_roundoff = torch.finfo(queries.factor.dtype).eps / 2
    error_bounds = error_bounds[:, None] + unit_roundoff * approximate.abs().nan_to_num(posinf=0)
    lower_bound = (approximate - error_bounds).topk(k).values[:, -1:]
    indices = indices.masked_fill(approximate + error_bounds < lower_bound, -1)

    exact = compute_indexed_dots(queries.block.vectors, keys.block.vectors, indices)
    indices = indices.clamp(min=0)
    neighbors = Neighbors(exact + keys.block.biases[indices], indices).select_top_k(k)

    upper_bound = (approximate + error_bounds).amin(1) + queries.offsets
    is_exhaustive = approximate.shape[1] == len(keys.factor)
    return neighbors, (neighbors.scores[:, -1] >= upper_bound) | is_exhaustive
