"""Batch samplers. An epoch's batches are a pure function of the limits and the random generator."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fairseq_umt.errors import InputError


def round_up_to_bucket(size: int) -> int:
    """Rounds up to one of eight sizes per doubling, so that few shapes occur."""
    step = 1 << max(size.bit_length() - 4, 0)
    return max(-(-size // step) * step, 1)


@dataclass(frozen=True)
class BatchLimits:
    """The maximum size of a batch, in padded tokens and in sentences. `None` is unlimited."""

    max_tokens: int | None
    max_sentences: int | None = None

    def get_batch_size(self, seq_len: int) -> int:
        """Returns the number of rows of `seq_len` tokens that fit, at least 1."""
        by_tokens = self.max_tokens // seq_len if self.max_tokens else math.inf
        return int(max(min(by_tokens, self.max_sentences or math.inf), 1))


def batch_by_length(lengths: np.ndarray, limits: BatchLimits) -> Iterator[np.ndarray]:
    """Yields each index of `lengths` once, in batches of similar length, longest first."""
    order = np.argsort(-lengths.astype(np.int64), kind="stable")
    while len(order):
        batch_size = limits.get_batch_size(int(lengths[order[0]]))
        yield order[:batch_size]
        order = order[batch_size:]


def sample_indices(count: int, population_size: int, generator: np.random.Generator) -> np.ndarray:
    """Returns `count` shuffled indices below `population_size`, using all before repeating any."""
    permutations = [
        generator.permutation(population_size) for _ in range(-(-count // population_size))
    ]
    return np.concatenate(permutations)[:count]


class MultiCorpusBucketSampler:
    """One epoch over several corpora, in batches whose `seq_len` determines their shape.

    Each corpus is upsampled to the size of the largest and sorted by length, which gives `orders`.
    A batch is the same slice of every order, so its sentences have similar lengths.
    """

    def __init__(
        self,
        lengths: Sequence[np.ndarray],
        max_length: int,
        limits: BatchLimits,
        generator: np.random.Generator,
    ) -> None:
        """Skips sentences whose `lengths` exceed `max_length` or `limits.max_tokens`."""
        max_length = min(max_length, limits.max_tokens or max_length)
        eligible_indices = [
            np.flatnonzero(corpus_lengths <= max_length) for corpus_lengths in lengths
        ]
        if not all(map(len, eligible_indices)):
            raise InputError(
                f"a corpus has no sentence of at most {max_length} tokens; raise --max-tokens"
            )
        self.size = max(map(len, eligible_indices))
        self.orders = []
        max_lengths = np.zeros(self.size, np.int32)
        for corpus_lengths, indices in zip(lengths, eligible_indices, strict=True):
            sampled = indices[sample_indices(self.size, len(indices), generator)]
            order = sampled[np.argsort(corpus_lengths[sampled].astype(np.uint16), kind="stable")]
            self.orders.append(order)
            np.maximum(max_lengths, corpus_lengths[order], out=max_lengths)

        self.batches: list[tuple[slice, int]] = []  # a slice of the orders, and its seq_len
        end = self.size
        while end > 0:
            seq_len = min(round_up_to_bucket(int(max_lengths[end - 1])), max_length)
            batch_size = min(limits.get_batch_size(seq_len), self.size)
            if batch_size > end:  # the last batch overlaps the previous one and has its shape
                seq_len = self.batches[-1][1]
                end = batch_size = min(limits.get_batch_size(seq_len), self.size)
            self.batches.append((slice(end - batch_size, end), seq_len))
            end -= batch_size
