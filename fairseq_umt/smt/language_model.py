"""An interpolated, modified Kneser-Ney n-gram model (Chen and Goodman 1999)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from fairseq_umt.ops import native
from fairseq_umt.text.ngrams import END, START, FlatText, get_ngram_words, index_ngrams

MAX_ORDER = 7
LOG_ZERO = -99 * np.log(10)  # what ARPA files give the start marker
_FALLBACK_DISCOUNTS = 0, 0.5, 1, 1.5


@dataclass
class LanguageModel:
    """A back-off n-gram model over word ids."""

    ngrams: list[np.ndarray]  # for each length n, [count, n] word ids
    values: list[np.ndarray]  # [count, 2] natural logarithms of probability and back-off weight

    @cached_property
    def native(self) -> Any:
        """The extension's lookup structure."""
        return native.require_extension("the phrase-based system").LanguageModel(
            self.ngrams, self.values
        )

    def score_words(self, sentence: Sequence[int]) -> list[float]:
        """Returns the natural log-probability of each word and of the end marker."""
        return self.native.score_words([*sentence, END])

    def save(self, path: Path) -> None:
        """Writes the model as an `.npz` file."""
        np.savez(path, *self.ngrams, *self.values)

    @classmethod
    def load(cls, path: Path) -> "LanguageModel":
        """Reads a model that `save` wrote."""
        with np.load(path) as stored:
            arrays = list(stored.values())
        return cls(arrays[: len(arrays) // 2], arrays[len(arrays) // 2 :])


def estimate_language_model(
    sentences: Sequence[Sequence[int]], vocab_size: int, order: int, min_pruned_order: int
) -> LanguageModel:
    """Estimates a model of `order`. Singletons of `min_pruned_order` or more words are pruned."""
    text = FlatText.from_sentences([[START, *sentence, END] for sentence in sentences])
    # Every word gets a unigram, at its id, whether or not it occurs.
    ngrams, raw_counts = (
        [np.arange(vocab_size, dtype=np.int32)[:, None]],
        [np.bincount(text.words, minlength=vocab_size)],
    )
    contexts, suffixes = [np.zeros(vocab_size, np.int32)], [np.zeros(vocab_size, np.int32)]
    previous_ids = text.words
    for length, index in enumerate(index_ngrams(text, order), 1):
        if length > 1:
            ngrams.append(get_ngram_words(text, index.ends, length))
            raw_counts.append(index.counts)
            contexts.append(previous_ids[index.ends - 1])
            suffixes.append(previous_ids[index.ends])
            previous_ids = index.ids

    masks: list[np.ndarray] = []
    values: list[np.ndarray] = []
    lower_probabilities = np.array([1 / (vocab_size - 1)])
    for n in range(order):
        counts = raw_counts[n]
        if n + 1 < order:  # lower orders count distinct preceding words
            continuation_counts = np.bincount(suffixes[n + 1], minlength=len(counts))
            counts = np.where(ngrams[n][:, 0] == START, counts, continuation_counts)
        if n == 0:
            counts = counts * (np.arange(vocab_size) != START)
        masks.append((raw_counts[n] > 1) | (n + 1 < max(min_pruned_order, 2)))
        discounted_counts = (counts - _compute_discounts(counts)) * masks[n]
        totals = np.bincount(contexts[n], counts, len(lower_probabilities))
        probabilities = discounted_counts / totals[contexts[n]]
        backoffs = 1 - np.bincount(contexts[n], probabilities, len(lower_probabilities))
        if n:
            values[-1][:, 1] = np.log(backoffs)
        lower_probabilities = (
            probabilities + backoffs[contexts[n]] * lower_probabilities[suffixes[n]]
        )
        values.append(
            np.stack([np.log(lower_probabilities), np.zeros_like(lower_probabilities)], 1).astype(
                np.float32
            )
        )
    values[0][START, 0] = LOG_ZERO
    return LanguageModel(
        [array[mask] for array, mask in zip(ngrams, masks, strict=True)],
        [array[mask] for array, mask in zip(values, masks, strict=True)],
    )


def _compute_discounts(counts: np.ndarray) -> np.ndarray:
    """Returns the discount of each count, estimated for counts of 1, 2, and 3 or more."""
    counts_of_counts = np.bincount(counts.clip(max=5), minlength=5)[1:5]
    discounts = np.array(_FALLBACK_DISCOUNTS)
    if counts_of_counts.all():
        k = np.arange(1, 4)
        estimates = (
            k
            - (k + 1)
            * counts_of_counts[0]
            / (counts_of_counts[0] + 2 * counts_of_counts[1])
            * counts_of_counts[1:]
            / counts_of_counts[:3]
        )
        discounts[1:] = estimates if (estimates > 0).all() else discounts[1:]
    return discounts[counts.clip(max=3)]
