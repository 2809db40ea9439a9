"""Induces the initial phrase table from cross-lingual phrase vectors."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fairseq_umt.embeddings.retrieval import find_csls_neighbors, find_neighbors, flatten_neighbors
from fairseq_umt.embeddings.word.stem_lexicon import compute_cognate_bonus
from fairseq_umt.smt.phrase_table import PhraseTable, compute_edit_similarity

_CANDIDATE_COUNT = 40
_MIN_PROBABILITY = 1e-3  # in either direction
TEMPERATURE = 0.05


class PhraseVectors(NamedTuple):
    """One language's phrases in the cross-lingual space."""

    words: np.ndarray  # [phrase_count, MAX_PHRASE_LENGTH] word ids, padded with -1
    vectors: Tensor  # [phrase_count, dim] of unit length
    spellings: Sequence[str]  # of each word id


def induce_table(source: PhraseVectors, target: PhraseVectors, cpu: bool = False) -> PhraseTable:
    """Pairs each phrase with its nearest neighbors, scored by a softmax of CSLS and spelling."""
    forward, backward = find_csls_neighbors(
        source.vectors, target.vectors, _CANDIDATE_COUNT, search=partial(find_neighbors, cpu=cpu)
    )
    rows, columns, scores = flatten_neighbors(forward, backward)
    _, first_indices = np.unique((rows << 32 | columns).numpy(), return_index=True)
    pairs = torch.stack([rows, columns], 1).numpy()[first_indices]
    logits, spellings = scores.numpy()[first_indices], (source.spellings, target.spellings)
    is_word = (source.words[pairs[:, 0], 1] < 0) & (target.words[pairs[:, 1], 1] < 0)
    word_ids = source.words[pairs[is_word, 0], 0], target.words[pairs[is_word, 1], 0]
    logits[is_word] += compute_cognate_bonus(compute_edit_similarity(*word_ids, *spellings))
    weights = np.exp(logits / TEMPERATURE)
    direct, inverse = (weights / np.bincount(ids, weights)[ids] for ids in pairs.T)
    is_kept = np.maximum(direct, inverse) >= _MIN_PROBABILITY
    return PhraseTable.from_probabilities(
        source.words, target.words, pairs[is_kept], inverse[is_kept], direct[is_kept], spellings
    )
