"""Pretraining batches: windows of running text (MLM) and concatenated sentence pairs (TLM)."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from fairseq_umt.data.corpus import Corpus
from fairseq_umt.data.samplers import BatchLimits, MultiCorpusBucketSampler, sample_indices
from fairseq_umt.data.symbols import BOS, PAD
from fairseq_umt.data.translation import (
    BatchArrays,
    EpochBatches,
    Sample,
    build_sample,
    concat_batches,
)

# Each batch has `target`, `languages` and `positions` [rows, seq_len], and `ids` [rows].
ObjectiveEpoch = list[Callable[[], BatchArrays]]


@dataclass(frozen=True)
class LanguageCorpus:
    """A corpus and its language id."""

    corpus: Corpus
    language: int


def compute_language_probabilities(sizes: Sequence[int], exponent: float) -> np.ndarray:
    """Returns probabilities proportional to `sizes ** exponent`. An `exponent` of 0 is uniform."""
    weights = np.array(sizes, float) ** exponent
    return weights / weights.sum()


@dataclass(frozen=True)
class WindowSampler:
    """Samples windows of `seq_len` tokens that start at a sentence and may span several."""

    seq_len: int
    leading_bos: bool

    def build_epoch(
        self,
        corpora: Sequence[LanguageCorpus],
        exponent: float,
        limits: BatchLimits,
        generator: np.random.Generator,
    ) -> ObjectiveEpoch:
        """Returns about one pass over `corpora`, sampling each row's language with `exponent`."""
        batch_size = limits.get_batch_size(self.seq_len) * len(corpora)
        sizes = [len(text.corpus.tokens) for text in corpora]
        window_count = batch_size * math.ceil(sum(sizes) / (batch_size * self.seq_len))
        corpus_indices = generator.choice(
            len(corpora), window_count, p=compute_language_probabilities(sizes, exponent)
        )
        offsets = np.zeros(window_count, np.int64)
        for corpus_index, text in enumerate(corpora):
            candidates = self.get_window_offsets(text, shift=int(generator.integers(self.seq_len)))
            if sample_count := int((corpus_indices == corpus_index).sum()):
                offsets[corpus_indices == corpus_index] = candidates[
                    sample_indices(sample_count, len(candidates), generator)
                ]

        def build_batch(batch: slice) -> BatchArrays:
            batch_corpora, batch_offsets = corpus_indices[batch], offsets[batch]
            return concat_batches(
                [
                    self.build_batch(
                        corpora[corpus_index], batch_offsets[batch_corpora == corpus_index]
                    )
                    for corpus_index in np.unique(batch_corpora)
                ]
            )

        return [
            partial(build_batch, slice(start, start + batch_size))
            for start in range(0, window_count, batch_size)
        ]

    def get_window_offsets(self, text: LanguageCorpus, shift: int = 0) -> np.ndarray:
        """Returns the token offsets of windows that cover `text`, on a grid moved by `shift`."""
        grid = np.arange(-shift, len(text.corpus.tokens), self.seq_len).clip(min=0)
        return np.unique(
            text.corpus.offsets[np.searchsorted(text.corpus.offsets, grid, "right") - 1]
        )

    def build_batch(self, text: LanguageCorpus, offsets: np.ndarray) -> BatchArrays:
        """Returns the windows at `offsets`, as arrays `[len(offsets), seq_len]`."""
        indices = offsets[:, None] + np.arange(self.seq_len) - int(self.leading_bos)
        tokens = np.where(
            indices < len(text.corpus.tokens),
            text.corpus.tokens.take(indices, mode="clip"),
            PAD,
        )
        tokens = tokens.astype(np.int64)
        tokens[:, : int(self.leading_bos)] = BOS
        return {
            "target": tokens,
            "languages": np.full_like(tokens, text.language),
            "positions": np.indices(tokens.shape)[1],
            "ids": offsets + (text.language << 40),
        }


@dataclass(frozen=True)
class ConcatenatedPairs:
    """Sentence pairs as single rows. Each sentence keeps its delimiters, positions and language."""

    first: LanguageCorpus
    second: LanguageCorpus
    leading_bos: bool

    @property
    def lengths(self) -> np.ndarray:
        """The token count of each row, `[num_pairs]`."""
        return self.first.corpus.lengths + self.second.corpus.lengths + 2 * int(self.leading_bos)

    def build_batch(self, indices: np.ndarray, seq_len: int) -> BatchArrays:
        """Returns the pairs at `indices`, as arrays `[len(indices), seq_len]`."""
        columns = np.arange(seq_len)
        boundary = self.first.corpus.lengths[indices, None] + int(self.leading_bos)
        is_second = columns >= boundary
        positions = np.where(is_second, columns - boundary, columns)
        first, second = (
            np.pad(
                text.corpus.get_padded_batch(indices, seq_len),
                ((0, 0), (int(self.leading_bos), 0)),
                constant_values=BOS,
            )
            for text in (self.first, self.second)
        )
        return {
            "target": np.where(
                is_second, np.take_along_axis(second, positions, 1), first[:, :seq_len]
            ),
            "languages": np.where(is_second, self.second.language, self.first.language),
            "positions": positions,
            "ids": indices + (self.first.language << 40) + (self.second.language + 1 << 50),
        }


def build_pair_epoch(
    corpora: Sequence[ConcatenatedPairs],
    max_length: int,
    limits: BatchLimits,
    generator: np.random.Generator,
) -> ObjectiveEpoch:
    """Returns shuffled batches of the pairs in `corpora` that have at most `max_length` tokens."""
    sampler = MultiCorpusBucketSampler(
        [pairs.lengths for pairs in corpora], max_length, limits, generator
    )

    def build_batch(batch_slice: slice, seq_len: int) -> BatchArrays:
        return concat_batches(
            [
                pairs.build_batch(order[batch_slice], seq_len)
                for pairs, order in zip(corpora, sampler.orders, strict=True)
            ]
        )

    batches = [partial(build_batch, *batch) for batch in sampler.batches]
    return [batches[index] for index in generator.permutation(len(batches))]


def zip_epochs(epochs: dict[str, ObjectiveEpoch]) -> EpochBatches:
    """Combines the `epochs` of all objectives batch by batch. Shorter epochs are repeated."""

    def build_batch(index: int) -> Sample:
        return build_sample({name: epoch[index % len(epoch)]() for name, epoch in epochs.items()})

    return [partial(build_batch, index) for index in range(max(map(len, epochs.values())))]
