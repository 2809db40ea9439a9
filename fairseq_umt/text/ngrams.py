"""Flattened sentences of word ids, and an id for each distinct n-gram in them."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

UNKNOWN, START, END = range(3)
MARKERS = "<unk>", "<s>", "</s>"


class FlatText(NamedTuple):
    """The word ids of a corpus as flat arrays."""

    words: np.ndarray  # [num_tokens] word ids of all sentences, concatenated
    positions: np.ndarray  # [num_tokens] position of each token in its sentence
    offsets: np.ndarray  # [num_sentences] index of each sentence's first token

    @classmethod
    def from_sentences(cls, sentences: Sequence[Sequence[int]]) -> "FlatText":
        """Concatenates `sentences` of word ids."""
        lengths = np.fromiter(map(len, sentences), np.int64, len(sentences))
        words = np.fromiter(chain.from_iterable(sentences), np.int32, lengths.sum())
        offsets = np.cumsum(lengths) - lengths
        return cls(
            words, (np.arange(len(words)) - offsets.repeat(lengths)).astype(np.int32), offsets
        )


class NgramIndex(NamedTuple):
    """The distinct n-grams of one order."""

    ids: np.ndarray  # [num_tokens] id of the n-gram that ends at each token; -1 if none does
    ends: np.ndarray  # [num_ngrams] index of the last token of one occurrence
    counts: np.ndarray  # [num_ngrams] occurrence counts


def index_ngrams(text: FlatText, max_order: int) -> Iterator[NgramIndex]:
    """Yields the n-gram index of `text` for each order from 1 to `max_order`."""
    ids = np.zeros(len(text.words), np.int32)
    for length in range(1, max_order + 1):
        ends = np.flatnonzero(text.positions >= length - 1)
        keys = ids[ends].astype(np.int64) << 32 | text.words[ends - length + 1]
        _, inverse, counts = np.unique(keys, return_inverse=True, return_counts=True)
        ids = np.full(len(text.words), -1, np.int32)
        ids[ends] = inverse
        example_ends = np.empty(len(counts), np.int64)
        example_ends[inverse] = ends
        yield NgramIndex(ids, example_ends, counts)


def get_ngram_words(text: FlatText, ends: np.ndarray, length: int) -> np.ndarray:
    """Returns the word ids `[len(ends), length]` of the n-grams that end at the indices `ends`."""
    return text.words[ends[:, None] + np.arange(1 - length, 1)]
