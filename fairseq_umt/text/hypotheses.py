"""The values that translation engines exchange with the document front end."""

import math
from collections.abc import Sequence
from typing import NamedTuple

TextRange = tuple[int, int]  # start and end offsets, in characters


class Translation(NamedTuple):
    """One entry of an n-best list."""

    text: str
    confidence: float  # in [0, 1]
    score: float  # the engine's ranking criterion; higher is better
    features: tuple[float, ...]  # additive over the sentences of a line


class AlignmentQuery(NamedTuple):
    """Asks which range of `translation` translates `sentence[start:end]`."""

    sentence: str
    start: int
    end: int
    translation: str


def concat_translations(parts: Sequence[Translation], text: str) -> Translation:
    """Returns `text` with the summed scores and features of `parts`, which must not be empty.

    The confidence is the geometric mean of the parts', weighted by their lengths.
    """
    if len(parts) == 1:
        return Translation(text, *parts[0][1:])
    total_length = sum(len(part.text) + 1 for part in parts)
    return Translation(
        text,
        math.prod(part.confidence ** ((len(part.text) + 1) / total_length) for part in parts),
        sum(part.score for part in parts),
        tuple(map(sum, zip(*(part.features for part in parts), strict=True))),
    )


def combine_n_best(
    n_best_lists: Sequence[Sequence[Translation]], count: int
) -> list[list[Translation]]:
    """Returns up to `count` selections of one translation from each list, best first.

    The first takes the head of each list. Each other differs from it in exactly one list.
    """
    best = [n_best[0] for n_best in n_best_lists]
    alternatives = sorted(
        (n_best[0].score - n_best[rank].score, index, rank)
        for index, n_best in enumerate(n_best_lists)
        for rank in range(1, len(n_best))
    )
    return [best] + [
        [*best[:index], n_best_lists[index][rank], *best[index + 1 :]]
        for _, index, rank in alternatives[: count - 1]
    ]
