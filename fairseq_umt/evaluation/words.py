"""Bilingual lexicon induction: evaluates two mapped vector spaces against a dictionary."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from fairseq_umt.embeddings.retrieval import find_csls_neighbors, find_neighbors
from fairseq_umt.embeddings.word.spaces import WordVectors
from fairseq_umt.errors import InputError

RANKS = 1, 5, 10
_MAX_ISOMORPHISM_WORDS = 5000


class WordScores(NamedTuple):
    """The result of `evaluate_word_translation`."""

    word_count: int  # distinct source words that were evaluated
    coverage: float  # percent of the dictionary's source words
    precisions: list[float]  # percent, at each of RANKS
    isomorphism: float


def evaluate_word_translation(
    source: WordVectors, target: WordVectors, dictionary: Sequence[tuple[str, str]], retrieval: str
) -> WordScores:
    """Computes precision at `RANKS`, retrieving by `csls` or `nearest` neighbor.

    A source word is evaluated if it and one of its translations have vectors. Each of its listed
    translations is correct.
    """
    source_index, target_index = source.index_lowercase_words(), target.index_lowercase_words()
    expected: dict[int, list[str]] = {}
    for word, translation in dictionary:
        if word in source_index and translation in target_index:
            expected.setdefault(source_index[word], []).append(translation)
    if not expected:
        raise InputError(
            f"none of the dictionary's {len(dictionary):,} pairs has vectors on both sides; "
            "its first column must be the source language"
        )
    source_vectors, target_vectors, queries = (
        F.normalize(source.vectors),
        F.normalize(target.vectors),
        [*expected],
    )
    if retrieval == "csls":
        neighbors, _ = find_csls_neighbors(source_vectors, target_vectors, RANKS[-1], exact=True)
        retrieved = neighbors.indices[queries]
    else:
        retrieved = find_neighbors(source_vectors[queries], target_vectors, RANKS[-1])[0].indices
    is_correct = torch.tensor(
        [
            [target.words[column].lower() in expected[row] for column in candidates]
            for row, candidates in zip(queries, retrieved.tolist(), strict=True)
        ]
    )
    translation_rows = [target_index[translations[0]] for translations in expected.values()]
    return WordScores(
        len(expected),
        100 * len(expected) / len({word for word, _ in dictionary}),
        [100 * float(is_correct[:, :rank].any(1).double().mean()) for rank in RANKS],
        compute_isomorphism(
            source_vectors[queries[:_MAX_ISOMORPHISM_WORDS]],
            target_vectors[translation_rows[:_MAX_ISOMORPHISM_WORDS]],
        ),
    )


def compute_isomorphism(source_vectors: Tensor, target_vectors: Tensor) -> float:
    """Returns the Pearson correlation of the pairwise cosines in the two spaces.

    Both are unit vectors `[word_count, dim]`, whose rows are translations of each other.
    """
    upper_triangle = torch.ones(len(source_vectors), len(source_vectors), dtype=torch.bool).triu(1)
    cosines = torch.stack(
        [(side @ side.T)[upper_triangle] for side in (source_vectors, target_vectors)]
    ).double()
    return float(cosines.corrcoef()[0, 1]) if len(source_vectors) > 2 else float("nan")
