"""Vectors of frequent phrases, fitted to the frozen output matrix of a skip-gram model."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fairseq_umt.text.ngrams import FlatText, get_ngram_words, index_ngrams

_MIN_PHRASE_COUNT = 10
_BATCH_SIZE = 2048  # phrases
_STEP_COUNT = 100
_CONTEXTS_PER_STEP = 16
_NEGATIVES_PER_STEP = 128  # shared by all phrases
_LEARNING_RATE = 0.25
_NOISE_EXPONENT = 0.5  # fastText draws negatives in proportion to count ** 0.5


class Phrases(NamedTuple):
    """A batch of n-grams of one length, most frequent first."""

    word_ids: np.ndarray  # [phrase_count, length]
    counts: np.ndarray  # [phrase_count]
    end_positions: np.ndarray  # [counts.sum()], each occurrence's last token, grouped by phrase


def find_phrases(corpus: FlatText, is_allowed: np.ndarray, max_bigrams: int) -> Iterator[Phrases]:
    """Yields batches of the most frequent bigrams, then of half as many trigrams.

    `is_allowed` is a boolean mask over word ids: a phrase consists of allowed words only.
    """
    for length, ngrams in islice(enumerate(index_ngrams(corpus, 3), 1), 1, None):
        ids = np.flatnonzero(ngrams.counts >= _MIN_PHRASE_COUNT)
        ids = ids[is_allowed[get_ngram_words(corpus, ngrams.ends[ids], length)].all(1)]
        ids = ids[np.argsort(-ngrams.counts[ids], kind="stable")[: max_bigrams // (length - 1)]]
        if not len(ids):
            return
        # The extra last entry is for the tokens at which no n-gram ends, whose number is -1.
        ranks = np.full(len(ngrams.counts) + 1, len(ids))
        ranks[ids] = np.arange(len(ids))
        counts = ngrams.counts[ids]
        end_positions = np.argsort(ranks[ngrams.ids], kind="stable")[: counts.sum()]
        word_ids = get_ngram_words(corpus, ngrams.ends[ids], length)
        splits = np.arange(_BATCH_SIZE, len(ids), _BATCH_SIZE)
        yield from map(
            Phrases,
            np.split(word_ids, splits),
            np.split(counts, splits),
            np.split(end_positions, np.cumsum(counts)[splits - 1]),
        )


def fit_phrase_vectors(
    phrases: Phrases,
    corpus: FlatText,
    context_vectors: Tensor,
    *,
    window: int,
    negatives: int,
    subsampling: float,
) -> Tensor:
    """Returns `[phrase_count, dim]` vectors that minimize the skip-gram loss of the contexts.

    `context_vectors` is `[vocab_size, dim]`. In `corpus`, id `vocab_size` is any unknown word.
    """
    vocab_size, dim = context_vectors.shape
    generator = np.random.default_rng(0)
    word_counts = np.bincount(corpus.words, minlength=vocab_size)[:vocab_size]
    noise = word_counts**_NOISE_EXPONENT / (word_counts**_NOISE_EXPONENT).sum()
    ratios = subsampling * len(corpus.words) / word_counts
    keep_probabilities = np.append(np.minimum(np.sqrt(ratios) + ratios, 1), 0).astype(np.float32)

    vectors = torch.zeros(len(phrases.counts), dim)
    batches = _sample_contexts(phrases, corpus, window, generator)
    for step, (word_ids, is_in_sentence) in enumerate(islice(batches, _STEP_COUNT)):
        weights = F.normalize(torch.from_numpy(keep_probabilities[word_ids] * is_in_sentence), p=1)
        positive = F.embedding(torch.from_numpy(word_ids.clip(max=vocab_size - 1)), context_vectors)
        negative_ids = generator.choice(vocab_size, _NEGATIVES_PER_STEP, p=noise)
        negative = context_vectors[torch.from_numpy(negative_ids)]
        errors = weights * torch.sigmoid(-torch.einsum("pd,pcd->pc", vectors, positive))
        attraction = torch.einsum("pc,pcd->pd", errors, positive)
        repulsion = torch.sigmoid(vectors @ negative.T) @ negative / _NEGATIVES_PER_STEP
        gradient = negatives * weights.sum(1, keepdim=True) * repulsion - attraction
        vectors -= _LEARNING_RATE * (1 - step / _STEP_COUNT) * gradient
    return vectors


def _sample_contexts(
    phrases: Phrases, corpus: FlatText, window: int, generator: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields `[phrase_count, contexts]` word ids, and whether each is in its phrase's sentence."""
    phrase_count, length = phrases.word_ids.shape
    shape = phrase_count, _CONTEXTS_PER_STEP
    sentence_ids = np.cumsum(corpus.positions == 0)
    starts = (np.cumsum(phrases.counts) - phrases.counts)[:, None]
    # Skip-gram draws a window size from 1 to `window`, so nearer words are sampled more often.
    distances = np.arange(1, window + 1).repeat(np.arange(window, 0, -1))
    offsets = np.concatenate([1 - length - distances, distances])
    while True:
        ends = phrases.end_positions[
            starts + generator.integers(phrases.counts[:, None], size=shape)
        ]
        positions = ends + generator.choice(offsets, shape)
        clipped = positions.clip(0, len(corpus.words) - 1)
        yield (
            corpus.words[clipped],
            (positions == clipped) & (sentence_ids[clipped] == sentence_ids[ends]),
        )
