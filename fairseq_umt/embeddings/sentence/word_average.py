"""Sentence vectors as averages of word vectors."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F

from fairseq_umt.embeddings.sentence.statistics import InputStatistics
from fairseq_umt.embeddings.word.files import read_word_vectors
from fairseq_umt.text.readers import normalize_text
from fairseq_umt.text.word_splitting import split_at_spaces
from fairseq_umt.text.words import normalize_form


class WordAverageEmbedder:
    """Words are looked up in lower case. A line with no known word gets a zero vector."""

    statistics = InputStatistics()

    def __init__(self, path: Path, documents: Iterable[str] | None = None) -> None:
        """With `documents`, each word is weighted by its inverse document frequency in them."""
        words, self._vectors = read_word_vectors(path)
        self._ids = {normalize_form(word): id_ for id_, word in reversed(list(enumerate(words)))}
        self._weights = torch.ones(len(words))
        if documents is not None:
            document_count, frequencies = 0, Counter[int]()
            for line in filter(str.strip, documents):
                document_count += 1
                frequencies.update(set(self._to_known_ids(_split_words(line))))
            self._weights = torch.tensor(
                [
                    math.log((document_count + 1) / (frequencies[id_] + 0.5))
                    for id_ in range(len(words))
                ]
            )

    @property
    def fingerprint(self) -> object:
        """See `Embedder`."""
        return [*self._ids][:1000], float(self._vectors.sum()), float(self._weights.sum())

    def __call__(self, lines: Sequence[str], language: str | None = None) -> np.ndarray:
        line_words = [*map(_split_words, lines)]
        sentences = [*map(self._to_known_ids, line_words)]
        is_known = [
            word in self._ids
            for words in line_words
            for word in words
            if any(map(str.isalpha, word))
        ]
        self.statistics = InputStatistics(
            len(lines), known_count=is_known.count(True), unknown_count=is_known.count(False)
        )
        ids = torch.tensor([id_ for sentence in sentences for id_ in sentence], dtype=torch.int64)
        offsets = torch.tensor([0, *map(len, sentences)]).cumsum(0)[:-1]
        sums = F.embedding_bag(
            ids, self._vectors, offsets, mode="sum", per_sample_weights=self._weights[ids]
        )
        totals = F.embedding_bag(ids, self._weights[:, None], offsets, mode="sum")
        return (sums / totals.clamp(min=1e-30)).numpy()

    def _to_known_ids(self, words: Iterable[str]) -> list[int]:
        return [self._ids[word] for word in words if word in self._ids]


def _split_words(line: str) -> list[str]:
    return [*map(normalize_form, split_at_spaces(normalize_text(line)))]
