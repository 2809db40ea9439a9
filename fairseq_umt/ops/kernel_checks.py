"""The inputs on which each kernel is compared with its PyTorch reference.

A check calls an op and yields its outputs. It runs twice, with and without the kernel.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from fairseq_umt.data.symbols import EOS, SPECIAL_SUBWORDS
from fairseq_umt.ops import native
from fairseq_umt.ops.add_norm import NormConfig, add_norm
from fairseq_umt.ops.attention import AttentionMetadata
from fairseq_umt.ops.back_translation import build_back_translation_batch, compute_unigram_costs
from fairseq_umt.ops.cached_attention import cached_attention
from fairseq_umt.ops.cross_entropy import linear_cross_entropy
from fairseq_umt.ops.layout import BatchLayout
from fairseq_umt.ops.margins import compute_batch_margins
from fairseq_umt.ops.mask import mask_words
from fairseq_umt.ops.nearest import PairDropout, find_nearest_neighbors
from fairseq_umt.ops.nearest.candidates import compute_indexed_dots
from fairseq_umt.ops.next_token import SamplingConfig, select_next_token
from fairseq_umt.ops.noise import NoiseConfig, SentenceBatch, add_noise, truncate_and_append_eos
from fairseq_umt.ops.top_tokens import select_top_tokens

_BATCH_SIZE = 12
_VOCAB_SIZE = 2501  # odd, and more than two values per thread of the largest CUDA block
_HEAD_COUNT = 2


class InputSampler:
    """Samples the same inputs on every device, without using PyTorch's global generators."""

    def __init__(self, device: torch.device, dtype: torch.dtype) -> None:
        self.device, self.dtype = device, dtype
        self._generator = torch.Generator().manual_seed(0)

    def sample_normal(self, *shape: int, dtype: torch.dtype | None = None) -> Tensor:
        """Returns standard normal values of `dtype`, by default the check's."""
        values = torch.randn(shape, generator=self._generator, dtype=torch.float32)
        return values.to(self.device, dtype or self.dtype)

    def sample_integers(self, low: int, high: int, *shape: int) -> Tensor:
        """Returns int64 values in [low, high)."""
        return torch.randint(low, high, shape, generator=self._generator).to(self.device)

    def sample_permutation(self, size: int) -> Tensor:
        """Returns a permutation `[size]`."""
        return torch.randperm(size, generator=self._generator).to(self.device)

    def sample_lengths(self, batch_size: int, max_length: int) -> Tensor:
        """Returns lengths `[batch_size]` that include the extremes, 1 and `max_length`."""
        lengths = self.sample_integers(1, max_length + 1, batch_size)
        lengths[0], lengths[1] = max_length, 1
        return lengths

    def sample_layout(self, batch_size: int, seq_len: int) -> BatchLayout:
        """Returns the layout of a padded batch `[batch_size, seq_len]`."""
        positions = torch.arange(seq_len, device=self.device)
        return BatchLayout(positions < self.sample_lengths(batch_size, seq_len)[:, None])

    def sample_sentences(self, seq_len: int) -> SentenceBatch:
        """Returns padded sentences in two languages, one of which is empty."""
        tokens = self.sample_integers(len(SPECIAL_SUBWORDS), _VOCAB_SIZE - 1, _BATCH_SIZE, seq_len)
        return SentenceBatch(
            truncate_and_append_eos(tokens, self.sample_lengths(_BATCH_SIZE, seq_len) - 1),
            self.sample_integers(0, 2**40, _BATCH_SIZE),
            self.sample_integers(0, 2, _BATCH_SIZE),
            self.sample_integers(0, 3, 2, _VOCAB_SIZE) > 0,
            self.sample_integers(0, 2**40, 1),
        )

    def sample_logits(self, background_mean: float) -> Tensor:
        """Returns logits `[batch_size, vocab_size]` whose 24 largest values per row are distinct.

        Ties would let a correct kernel and its reference select different tokens.
        """
        logits = self.sample_normal(_BATCH_SIZE, _VOCAB_SIZE) + background_mean
        peaks = 6 + torch.arange(24, device=self.device) / 8  # exact in bfloat16
        for row in logits:
            row[self.sample_permutation(_VOCAB_SIZE)[: len(peaks)]] = peaks.to(self.dtype)
        return logits


def _run_noise(sampler: InputSampler) -> Iterator[Tensor]:
    for seq_len, noise in (20, NoiseConfig(2.0, 0.875, 0.5)), (150, NoiseConfig(3.0, 0.125, 0.125)):
        yield add_noise(sampler.sample_sentences(seq_len), noise)


def _run_mask(sampler: InputSampler) -> Iterator[Tensor]:
    for seq_len in 20, 300:
        yield from mask_words(sampler.sample_sentences(seq_len), 0.15)


def _run_back_translation(sampler: InputSampler) -> Iterator[Tensor]:
    batch_size, step_count, vocab_size = 40, 90, 80
    counts = sampler.sample_integers(0, 100, 3, vocab_size)
    yield from build_back_translation_batch(
        sampler.sample_integers(EOS, vocab_size, batch_size, step_count),
        sampler.sample_lengths(batch_size, step_count),
        sampler.sample_integers(EOS, vocab_size, batch_size, 30),
        sampler.sample_integers(0, 3, batch_size, 2),
        compute_unigram_costs(counts),
    )


def _run_margins(sampler: InputSampler) -> Iterator[Tensor]:
    batch_size = 150
    cosines = sampler.sample_integers(3, 25, batch_size, batch_size).float() / 25
    for group_count in 2, 50:
        yield compute_batch_margins(cosines, sampler.sample_integers(0, group_count, batch_size), 4)


def _run_indexed_dots(sampler: InputSampler) -> Iterator[Tensor]:
    queries, keys = sampler.sample_normal(20, 300), sampler.sample_normal(50, 300)
    dot_products = compute_indexed_dots(queries, keys, sampler.sample_integers(-1, 50, 20, 33))
    yield dot_products.isneginf()
    yield dot_products.nan_to_num(neginf=0)


def _run_nearest(sampler: InputSampler) -> Iterator[Tensor]:
    # Scores are exact in either precision, so errors must not scale with the bfloat16 tolerance:
    # integer vectors give integer scores, which are compared exactly. Tied indices may differ.
    left, right = (sampler.sample_integers(-9, 10, count, 48).float() for count in (150, 700))
    for k, dropping in (10, PairDropout()), (2, PairDropout(0.5, 7)):
        for neighbors in find_nearest_neighbors(
            left, right, k, dropping=dropping, device=sampler.device, precision=sampler.dtype
        ):
            yield neighbors.scores.round().long()


def _run_next_token(sampler: InputSampler) -> Iterator[Tensor]:
    # With few probable tokens, no sample is within rounding error of a boundary of the CDF.
    logits = sampler.sample_logits(background_mean=-30)
    allowed = sampler.sample_integers(0, 4, 2, _VOCAB_SIZE) > 0
    languages = sampler.sample_integers(0, 2, _BATCH_SIZE)
    ids, seed = sampler.sample_integers(0, 2**40, _BATCH_SIZE), sampler.sample_integers(0, 2**40, 1)
    for step, temperature in enumerate([0.0, 0.7, 1.0]):
        yield select_next_token(
            logits, allowed, languages, ids, step, SamplingConfig(temperature, seed)
        )


def _run_top_tokens(sampler: InputSampler) -> Iterator[Tensor]:
    allowed = sampler.sample_integers(0, 4, _VOCAB_SIZE) > 0
    yield from select_top_tokens(sampler.sample_logits(background_mean=0), allowed, 8)


def _run_cached_attention(sampler: InputSampler) -> Iterator[Tensor]:
    batch_size = 4
    for head_dim, max_length in (20, 9), (32, 40), (64, 150), (128, 70):
        embed_dim, capacity = _HEAD_COUNT * head_dim, batch_size * max_length
        slots = sampler.sample_permutation(capacity).view(batch_size, max_length)
        lengths = sampler.sample_lengths(batch_size, max_length)
        cache = sampler.sample_normal(capacity, 2 * embed_dim)
        for projection_count in 1, 3:
            projected = sampler.sample_normal(batch_size, projection_count * embed_dim)
            yield cached_attention(projected, cache, slots, lengths, _HEAD_COUNT)
        yield cache.view(torch.int16)  # the cache write is a copy, so it is compared bit for bit


def _run_add_norm(sampler: InputSampler, backward: bool = False) -> Iterator[Tensor]:
    token_count = 70
    sample_float32 = partial(sampler.sample_normal, dtype=torch.float32)
    for embed_dim, dropout, post_norm in (100, 0.0, False), (512, 0.25, False), (1024, 0.25, True):
        inputs = [
            sampler.sample_normal(token_count, embed_dim),
            sample_float32(token_count, embed_dim) + 1,
            sample_float32(embed_dim),
            sample_float32(embed_dim),
        ]
        branch, residual, weight, bias = (x.requires_grad_(backward) for x in inputs)
        settings = NormConfig(dropout, 1e-5, post_norm)
        seed = sampler.sample_integers(0, 2**40, 1)
        outputs = add_norm(branch, residual, weight, bias, settings, seed)
        yield from _compute_gradients(sampler, list(outputs), inputs) if backward else outputs


def _run_cross_entropy(sampler: InputSampler) -> Iterator[Tensor]:
    token_count, embed_dim = 24, 16
    # Multiples of 1/8 and 1/4 make the logits independent of the order of summation.
    states = (sampler.sample_integers(-4, 5, token_count, embed_dim) / 8).to(sampler.dtype)
    weight = sampler.sample_integers(-4, 5, _VOCAB_SIZE, embed_dim).float() / 4
    bias = sampler.sample_integers(-4, 5, _VOCAB_SIZE).float() / 4
    targets = sampler.sample_integers(0, _VOCAB_SIZE, token_count)
    targets[::3] = F.linear(states[::3].float(), weight, bias).argmax(1)
    token_weights = sampler.sample_integers(0, 5, token_count).float() / 4
    inputs = [x.requires_grad_() for x in (states, weight, bias)]
    loss, statistics = linear_cross_entropy(states, weight, bias, targets, token_weights, 0.1)
    yield from (loss, *statistics.T, *torch.autograd.grad(loss, inputs))


def _run_attention(sampler: InputSampler, backward: bool = False) -> Iterator[Tensor]:
    batch_size = 3
    for head_dim, query_length, key_length in (32, 9, 21), (48, 16, 7), (64, 72, 40), (128, 35, 50):
        embed_dim = _HEAD_COUNT * head_dim
        queries = sampler.sample_layout(batch_size, query_length)
        memory = sampler.sample_layout(batch_size, key_length)
        for keys, causal in (queries, False), (queries, True), (memory, False):
            if keys is queries:
                shapes = [(queries.flat_size, 3 * embed_dim)]
            else:
                shapes = [(queries.flat_size, embed_dim), (keys.flat_size, 2 * embed_dim)]
            inputs = [sampler.sample_normal(*shape).requires_grad_(backward) for shape in shapes]
            output = AttentionMetadata(queries, keys, _HEAD_COUNT, sampler.dtype, causal)(*inputs)
            output = queries.unpack(output)[
                queries.non_padding_mask
            ]  # padding outputs are unspecified
            yield from _compute_gradients(sampler, [output], inputs) if backward else [output]


def _compute_gradients(
    sampler: InputSampler, outputs: list[Tensor], inputs: list[Tensor]
) -> tuple[Tensor, ...]:
    loss = torch.stack([(x * sampler.sample_normal(*x.shape)).float().sum() for x in outputs]).sum()
    return torch.autograd.grad(loss, inputs)


class KernelCheck(NamedTuple):
    """A function that launches a kernel, and the dtype of its floating-point inputs."""

    run: Callable[[InputSampler], Iterator[Tensor]]
    dtype: torch.dtype = torch.float32


def _for_each_dtype(
    op: str, run: Callable[[InputSampler], Iterator[Tensor]]
) -> dict[str, KernelCheck]:
    return {
        native.get_kernel_name(op, dtype): KernelCheck(run, dtype) for dtype in native.FLOAT_DTYPES
    }


# A kernel is listed after the kernels that its op also needs. An unlisted kernel is never enabled.
KERNEL_CHECKS = {
    "noise": KernelCheck(_run_noise),
    "mask": KernelCheck(_run_mask),
    "back_translation_batch": KernelCheck(_run_back_translation),
    "batch_margins": KernelCheck(_run_margins),
    "indexed_dots": KernelCheck(_run_indexed_dots),
    **_for_each_dtype("top_k_candidates", _run_nearest),
    **_for_each_dtype("next_token", _run_next_token),
    **_for_each_dtype("top_tokens", _run_top_tokens),
    **_for_each_dtype("cached_attention", _run_cached_attention),
    **_for_each_dtype("add_norm", _run_add_norm),
    **_for_each_dtype("add_norm_backward", partial(_run_add_norm, backward=True)),
    **_for_each_dtype("cross_entropy", _run_cross_entropy),
    **_for_each_dtype("attention", _run_attention),
    **_for_each_dtype("attention_backward", partial(_run_attention, backward=True)),
    "attention_tensor_cores": KernelCheck(_run_attention, torch.bfloat16),
    "attention_backward_tensor_cores": KernelCheck(
        partial(_run_attention, backward=True), torch.bfloat16
    ),
}
