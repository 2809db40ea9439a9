"""A phrase table from word-aligned back-translations."""

from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np

from fairseq_umt.smt.phrase_table import MAX_PHRASE_LENGTH, PhraseTable
from fairseq_umt.text.alignment import Alignment
from fairseq_umt.text.ngrams import UNKNOWN, FlatText, index_ngrams

# The count of a pair whose predicted side is machine-translated, and may be ungrammatical.
_SYNTHETIC_WEIGHT = 0.1
_PRIOR_COUNT = 0.5  # so that a phrase seen once is not certain
_NO_LINK = np.iinfo(np.int32).max

Spans = tuple[np.ndarray, int, np.ndarray, np.ndarray]  # each side's first tokens, and lengths


def find_consistent_spans(
    source: FlatText, target: FlatText, alignments: Sequence[Alignment]
) -> Iterator[Spans]:
    """Yields batches of the span pairs that have a link inside and none to the outside."""
    counts = [*map(len, alignments)]
    flat = np.fromiter(chain.from_iterable(chain.from_iterable(alignments)), np.int64).reshape(
        -1, 2
    )
    rows, columns = (
        flat[:, 0] + source.offsets.repeat(counts),
        flat[:, 1] + target.offsets.repeat(counts),
    )
    min_column, max_column = _find_link_bounds(rows, columns, len(source.words))
    min_row, max_row = _find_link_bounds(columns, rows, len(target.words))
    is_unaligned = max_row < 0
    target_positions = np.pad(target.positions, (0, MAX_PHRASE_LENGTH))

    firsts = np.arange(len(source.words))
    low, high = np.full(len(firsts), _NO_LINK), np.full(len(firsts), -1)
    source_positions = np.pad(source.positions, (0, 1))
    for length in range(1, MAX_PHRASE_LENGTH + 1):
        lasts = firsts + length - 1
        low, high = np.minimum(low, min_column[lasts]), np.maximum(high, max_column[lasts])
        fits = (high >= 0) & (high - low < MAX_PHRASE_LENGTH)
        first, start, end = firsts[fits], low[fits], high[fits]
        is_consistent = np.ones(len(first), bool)
        for step in range(MAX_PHRASE_LENGTH):
            column = np.minimum(start + step, end)
            is_consistent &= (min_row[column] >= first) & (max_row[column] < first + length)
        first, start, end = first[is_consistent], start[is_consistent], end[is_consistent]
        # Extend the target span over unaligned words at either edge.
        while len(first):
            origins, left, right = first, start, end
            while len(origins):
                yield origins, length, left, right - left + 1
                can_extend = (
                    (right - left + 1 < MAX_PHRASE_LENGTH)
                    & (target_positions[right + 1] > 0)
                    & is_unaligned[right + 1]
                )
                origins, left, right = origins[can_extend], left[can_extend], right[can_extend] + 1
            can_extend = (
                (end - start + 1 < MAX_PHRASE_LENGTH)
                & (target_positions[start] > 0)
                & is_unaligned[start - 1]
            )
            first, start, end = first[can_extend], start[can_extend] - 1, end[can_extend]
        has_next = source_positions[lasts + 1] > 0
        firsts, low, high = firsts[has_next], low[has_next], high[has_next]


def _find_link_bounds(
    positions: np.ndarray, linked_positions: np.ndarray, token_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the first and last linked position of each token."""
    minimum, maximum = np.full(token_count + 1, _NO_LINK), np.full(token_count + 1, -1)
    np.minimum.at(minimum, positions, linked_positions)
    np.maximum.at(maximum, positions, linked_positions)
    return minimum, maximum


def extract_table(
    source: FlatText, target: FlatText, alignments: Sequence[Alignment], real_source_count: int
) -> PhraseTable:
    """Extracts a table from aligned sentence pairs.

    The first `real_source_count` pairs have a real source, and the rest a real target.
    """
    phrases = _PhraseIndex(source), _PhraseIndex(target)
    boundary = source.offsets[real_source_count]
    keys = np.concatenate(
        [
            (phrases[0].get_ids(first, length) << 31 | phrases[1].get_ids(start, size)) << 1
            | (first >= boundary)
            for first, length, start, size in find_consistent_spans(source, target, alignments)
        ]
    )
    keys, counts = np.unique(keys, return_counts=True)
    pairs, entries = np.unique(keys >> 1, return_inverse=True)
    with_real_source, with_real_target = (
        np.bincount(entries, counts * (keys & 1 == side)) for side in (0, 1)
    )
    phrase_ids = pairs >> 31, pairs & (1 << 31) - 1

    def estimate_probabilities(
        condition_ids: np.ndarray, real: np.ndarray, synthetic: np.ndarray
    ) -> np.ndarray:
        weights = real + _SYNTHETIC_WEIGHT * synthetic
        return weights / (np.bincount(condition_ids, weights)[condition_ids] + _PRIOR_COUNT)

    inverse = estimate_probabilities(phrase_ids[1], with_real_source, with_real_target)
    direct = estimate_probabilities(phrase_ids[0], with_real_target, with_real_source)
    is_word = (phrase_ids[0] < phrases[0].offsets[1]) & (phrase_ids[1] < phrases[1].offsets[1])
    kept = np.flatnonzero(is_word | (with_real_source + with_real_target > 1))
    sides = [side.get_words(ids[kept]) for side, ids in zip(phrases, phrase_ids, strict=True)]
    (sources, rows), (targets, columns) = sides
    is_known = ~((sources == UNKNOWN).any(1)[rows] | (targets == UNKNOWN).any(1)[columns])
    pairs, kept = np.stack([rows, columns], 1)[is_known], kept[is_known]
    return PhraseTable.from_probabilities(sources, targets, pairs, inverse[kept], direct[kept])


class _PhraseIndex:
    """An id for each distinct phrase of a text. Shorter phrases have lower ids."""

    def __init__(self, text: FlatText) -> None:
        indices = list(index_ngrams(text, MAX_PHRASE_LENGTH))
        self.offsets = np.cumsum([0, *(len(index.ends) for index in indices)])
        self._words = text.words
        self._ngram_ids = np.stack([index.ids for index in indices])
        self._ends = np.concatenate([index.ends for index in indices])

    def get_ids(self, firsts: np.ndarray, lengths: np.ndarray | int) -> np.ndarray:
        return self.offsets[lengths - 1] + self._ngram_ids[lengths - 1, firsts + lengths - 1]

    def get_words(self, phrase_ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the distinct phrases, padded with -1, and the row of each of `phrase_ids`."""
        distinct, inverse = np.unique(phrase_ids, return_inverse=True)
        lengths = np.searchsorted(self.offsets, distinct, "right")[:, None]
        steps = np.arange(MAX_PHRASE_LENGTH)
        words = self._words.take(self._ends[distinct, None] - lengths + 1 + steps, mode="clip")
        return np.where(steps < lengths, words, -1).astype(np.int32), inverse
