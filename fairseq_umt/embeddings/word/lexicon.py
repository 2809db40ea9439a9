"""Word translation probabilities from cross-lingual vectors."""

import torch

from fairseq_umt.embeddings.retrieval import find_csls_neighbors, flatten_neighbors
from fairseq_umt.embeddings.word.spaces import WordVectors

Lexicon = dict[str, dict[str, float]]  # each word's translations, with weights

_MAX_WORDS = 20_000
_TEMPERATURE = 0.05
# 1 would match the frequencies exactly, though some words have no counterpart.
_SCALING_EXPONENT = 0.9
_ITERATIONS = 60


def induce_lexicons(source: WordVectors, target: WordVectors) -> tuple[Lexicon, Lexicon]:
    """Returns both directions of one joint distribution over neighboring words.

    Sinkhorn scaling makes its marginals approximate the word frequencies, so that sampled text
    contains every inflected form and function word. Nearest neighbors alone would give one form of
    each.
    """
    forward, backward = find_csls_neighbors(
        source.vectors[:_MAX_WORDS], target.vectors[:_MAX_WORDS]
    )
    rows, columns, scores = flatten_neighbors(forward, backward)

    row_marginals, column_marginals = (
        side.log_frequencies.double().exp() for side in (source, target)
    )
    joint = (scores / _TEMPERATURE).exp() * row_marginals[rows] * column_marginals[columns]
    column_scales = torch.ones_like(joint)
    for _ in range(_ITERATIONS):
        row_scales = (
            row_marginals[rows] / rows.bincount(joint * column_scales)[rows]
        ) ** _SCALING_EXPONENT
        column_scales = (
            column_marginals[columns] / columns.bincount(joint * row_scales)[columns]
        ) ** _SCALING_EXPONENT

    forward_lexicon: Lexicon = {}
    backward_lexicon: Lexicon = {}
    for row, column, weight in zip(
        rows.tolist(), columns.tolist(), (joint * row_scales * column_scales).tolist(), strict=True
    ):
        left, right = source.words[row], target.words[column]
        weight += forward_lexicon.setdefault(left, {}).get(right, 0)  # listed in both directions
        forward_lexicon[left][right] = backward_lexicon.setdefault(right, {})[left] = weight
    return forward_lexicon, backward_lexicon
