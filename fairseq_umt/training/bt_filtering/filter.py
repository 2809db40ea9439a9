"""Back-translation that down-weights the pairs that score below a threshold."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from fairseq_umt.errors import InputError
from fairseq_umt.training.bt_filtering.scorers import ClassifierScorer, SimilarityScorer
from fairseq_umt.training.objectives.back_translation import BackTranslation
from fairseq_umt.training.objectives.batch import ObjectiveBatch, PairBatch

logger = logging.getLogger(__name__)

_QUANTILE_MOMENTUM = 0.05  # the weight of the latest batch in the running quantile
_MIN_SEPARATION = 0.1


@dataclass(frozen=True)
class Threshold:
    """A `fixed` score, a running `quantile` of the scores, or learned if both are None."""

    fixed: float | None = None
    quantile: float | None = None

    @classmethod
    def parse(cls, text: str) -> "Threshold":
        """Parses the value of `--bt-threshold`."""
        if text == "learned":
            return cls()
        try:
            if text.startswith("quantile:"):
                if 0 < (fraction := float(text.removeprefix("quantile:"))) < 1:
                    return cls(quantile=fraction)
            elif math.isfinite(float(text)):
                return cls(fixed=float(text))
        except ValueError:
            pass
        raise InputError(
            "--bt-threshold must be a number, quantile:Q with Q in (0, 1), or learned; "
            f"got '{text}'"
        )

    @property
    def is_learned(self) -> bool:
        """Whether `BackTranslationFilter.calibrate` sets the threshold."""
        return self.fixed is None and self.quantile is None


class BackTranslationFilter:
    """An objective that gives `low_weight` to back-translations that score below `threshold`.

    Its state is updated in place on the device, so a call can be captured in a CUDA graph.
    """

    def __init__(
        self,
        back_translation: BackTranslation,
        scorer: SimilarityScorer | ClassifierScorer,
        threshold: Threshold,
        low_weight: float,
    ) -> None:
        self._back_translation, self._scorer = back_translation, scorer
        self._threshold, self._low_weight = threshold, low_weight
        initial_value = math.nan if threshold.fixed is None else threshold.fixed
        self._threshold_value = torch.tensor(
            initial_value, device=back_translation.inference_model.device
        )
        self._shares_encoder = (
            isinstance(scorer, SimilarityScorer)
            and scorer.encode.model is back_translation.inference_model
        )

    def __call__(self, batch: ObjectiveBatch, seed: Tensor) -> PairBatch:
        pairs, target_states = self._back_translation.generate_with_states(batch, seed)
        scores = self._scorer(pairs, target_states if self._shares_encoder else None)
        if self._threshold.quantile:
            quantile = scores.sort().values[int(self._threshold.quantile * len(scores))]
            self._threshold_value.copy_(
                quantile.where(
                    self._threshold_value.isnan(),
                    self._threshold_value.lerp(quantile, _QUANTILE_MOMENTUM),
                )
            )
        is_low = scores < self._threshold_value
        return pairs._replace(
            weights=torch.ones_like(scores).masked_fill_(is_low, self._low_weight),
            metrics={**pairs.metrics, "low": is_low.sum()},
        )

    def calibrate(
        self, batches: Sequence[ObjectiveBatch], early: BackTranslation, seed: Tensor
    ) -> None:
        """Fits the classifier and the learned threshold on back-translations of `batches`.

        The current model generates the positive examples, and `early` the negative ones.
        """
        positives, negatives = (
            [generate(batch, seed) for batch in batches]
            for generate in (self._back_translation, early)
        )
        if isinstance(self._scorer, ClassifierScorer):
            held_out_count = max(len(batches) // 4, 1)
            self._scorer.fit(positives[held_out_count:], negatives[held_out_count:])
            positives, negatives = positives[:held_out_count], negatives[:held_out_count]
        threshold, separation = find_best_threshold(
            *(torch.cat([*map(self._scorer, side)]) for side in (positives, negatives))
        )
        logger.info(
            "threshold %.3f separates current from early translations with %.0f%% accuracy",
            threshold,
            50 + 50 * separation,
        )
        if self._threshold.is_learned:
            self._threshold_value.fill_(threshold if separation >= _MIN_SEPARATION else -math.inf)


def find_best_threshold(positives: Tensor, negatives: Tensor) -> tuple[float, float]:
    """Returns the score that maximizes CDF(`negatives`) - CDF(`positives`), and that maximum."""
    positives = positives.sort().values
    positive_cdf, negative_cdf = (
        torch.searchsorted(side, positives) / len(side)
        for side in (positives, negatives.sort().values)
    )
    separation, index = (negative_cdf - positive_cdf).max(0)
    return float(positives[index]), float(separation)
