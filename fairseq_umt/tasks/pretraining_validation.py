"""Validation of an encoder: perplexity and accuracy by language, and sentence matching."""

import math
from collections.abc import Mapping
from functools import partial
from statistics import mean
from typing import Any

import numpy as np
from fairseq.logging import metrics

from fairseq_umt.checkpoints.sentence_head import SentenceHead
from fairseq_umt.data.pretraining import ConcatenatedPairs
from fairseq_umt.embeddings.retrieval import compute_matching_accuracy
from fairseq_umt.embeddings.sentence.pooling import pool_layers
from fairseq_umt.nn.transformer import Transformer
from fairseq_umt.tasks.loss_logging import log_mean


def log_prediction_metrics(sums: Mapping[str, list[float]]) -> None:
    """Logs accuracy and perplexity. `sums` maps a metric suffix to the criterion's sums."""
    for suffix, (_, nll, correct, tokens) in sums.items():
        if tokens:
            log_mean(f"accuracy{suffix}", 100 * correct, tokens, priority=40)
            metrics.log_scalar(f"_nll{suffix}", nll / tokens, tokens)
            metrics.log_derived(
                f"ppl{suffix}", partial(_compute_perplexity, f"_nll{suffix}"), priority=30
            )


def _compute_perplexity(name: str, meters: Any) -> float:
    return round(math.exp(min(meters[name].avg, 700)), 2)


def compute_matching_scores(
    model: Transformer,
    corpora: Mapping[str, ConcatenatedPairs],
    layer: int,
    head: SentenceHead | None = None,
) -> dict[str, float]:
    """Returns retrieval accuracy in percent at `layer`, for each of `corpora` and on average."""
    scores = {}
    for name, pairs in corpora.items():
        sides = pairs.first, pairs.second
        left, right = (
            pool_layers(model, side.corpus, side.language, [layer], head)[0] for side in sides
        )
        sentences = zip(
            *(side.corpus.iter_sentences(np.arange(len(left))) for side in sides), strict=True
        )
        scores[f"matching_{name}"] = mean(compute_matching_accuracy(left, right, list(sentences)))
    return {
        name: round(score, 2)
        for name, score in {"matching": mean(scores.values()), **scores}.items()
    }
