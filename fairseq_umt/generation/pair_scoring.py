"""Scores given sentence pairs by dual conditional cross-entropy (Junczys-Dowmunt 2018)."""

import logging
from collections.abc import Sequence
from functools import partial
from itertools import batched
from pathlib import Path

import numpy as np

from fairseq_umt.checkpoints.loading import open_model
from fairseq_umt.data.dataset import Direction
from fairseq_umt.generation.neural import NeuralTranslator
from fairseq_umt.storage.shards import ShardStore

logger = logging.getLogger(__name__)

_MAX_CHARACTERS = 2000  # bounds the memory of one pair's logits
_PAIRS_PER_SHARD = 20_000


def score_with_translator(
    model: str | Path,
    pairs: Sequence[tuple[str, str]],
    languages: Direction,
    shards: ShardStore,
    cpu: bool = False,
    precision: str = "auto",
) -> np.ndarray:
    """Returns `[len(pairs)]` scores in the range 0 to 1. A blank or over-long pair scores 0.

    The score is exp(-(mean(H) + max(H) - min(H))), where H holds the cross-entropy per token, in
    nats, of each direction between the two `languages` that `model` translates.
    All ranks take part, and only rank 0 gets the scores.
    """
    checkpoint = open_model(model)
    translator = NeuralTranslator(model, cpu=cpu, precision=precision)
    supported = checkpoint.metadata.directions
    directions = [
        (source, target)
        for source, target in (languages, languages[::-1])
        if supported is None or (source, target) in supported
    ]
    translator.check_direction(*(directions[0] if directions else languages))

    def score_rows(rows: Sequence[int]) -> list[np.ndarray]:
        sides = zip(*(pairs[row] for row in rows), strict=True)
        texts = dict(zip(languages, sides, strict=True))
        entropies = -np.array(
            [
                translator.score_pairs(texts[source], texts[target], source, target)
                for source, target in directions
            ]
        )
        return [np.exp(-(entropies.mean(0) + np.ptp(entropies, axis=0)))]

    lengths = np.array([[*map(len, pair)] for pair in pairs], np.int64).reshape(-1, 2)
    is_too_long = lengths.max(1) > _MAX_CHARACTERS
    if is_too_long.any() and shards.is_main_process:
        logger.warning(
            "%d pairs score 0, because a side exceeds %d characters",
            is_too_long.sum(),
            _MAX_CHARACTERS,
        )
    chunks = list(batched(np.flatnonzero(lengths.all(1) & ~is_too_long).tolist(), _PAIRS_PER_SHARD))
    settings = checkpoint.fingerprint, directions, languages, cpu, precision
    results = shards.map(
        ((settings, [pairs[row] for row in rows]), partial(score_rows, rows)) for rows in chunks
    )
    scores = np.zeros(len(pairs))
    if shards.is_main_process:
        for rows, (chunk_scores,) in zip(chunks, results, strict=True):
            scores[list(rows)] = chunk_scores
    return scores
