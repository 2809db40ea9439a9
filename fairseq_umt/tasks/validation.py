"""Validation of a translator: BLEU and chrF against references, or else on round trips."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from fairseq import utils
from fairseq.criterions import FairseqCriterion
from fairseq.logging import metrics
from torch import Tensor

from fairseq_umt.data.samplers import BatchLimits, batch_by_length
from fairseq_umt.data.symbols import PAD
from fairseq_umt.data.translation import EpochBatches, Sample
from fairseq_umt.data.vocabulary import Vocabulary
from fairseq_umt.generation.greedy import DEFAULT_LENGTH_LIMIT
from fairseq_umt.generation.validation_set import (
    STATISTIC_COUNT,
    ValidationSet,
    blank_failed_round_trips,
    compute_mean_bleu,
    compute_mean_chrf,
    compute_validation_score,
)
from fairseq_umt.tasks.loss_logging import Totals
from fairseq_umt.tasks.step import Log
from fairseq_umt.training.inference_model import InferenceModel
from fairseq_umt.training.objectives.batch import PairBatch

_ScoreFunction = Callable[[Sequence[Sequence[float]]], float]


class TranslationValidator:
    """Reports BLEU and chrF for each of `sets`, their means, and the checkpoint's `score`.

    `vocabulary` is the target's, and `languages` is in the order of the model's language ids.
    """

    def __init__(
        self,
        sets: Sequence[ValidationSet],
        vocabulary: Vocabulary,
        languages: Sequence[str],
        split: str,
    ) -> None:
        self._sets, self._vocabulary = sets, vocabulary
        self._languages, self._split = list(languages), split
        # By log key: its function, and the indices of the sets whose statistics that takes.
        self.metrics: dict[str, tuple[_ScoreFunction, list[int]]] = {}
        for index, validation_set in enumerate(sets):
            suffix = f"{validation_set.source_language}-{validation_set.target_language}"
            keys = "bleu", "chrf"
            if validation_set.source is None:
                suffix = f"{validation_set.target_language}-{suffix}"
                keys = "round_trip", "chrf_round_trip"
            if (validation_set.source is None) == (sets[0].source is None):
                self.metrics.setdefault("score", (compute_validation_score, []))[1].append(index)
            for key, function in zip(keys, (compute_mean_bleu, compute_mean_chrf), strict=True):
                self.metrics.setdefault(key, (function, []))[1].append(index)
                self.metrics[f"{key}_{suffix}"] = function, [index]

    def build_epoch(self, limits: BatchLimits, *_: int) -> EpochBatches:
        """Returns the batches of all sets."""
        return [
            partial(self._build_sample, set_index, indices)
            for set_index, validation_set in enumerate(self._sets)
            for indices in batch_by_length(
                (validation_set.source or validation_set.target).lengths, limits
            )
        ]

    def _build_sample(self, set_index: int, indices: np.ndarray) -> Sample:
        validation_set = self._sets[set_index]
        source = validation_set.source
        direction = validation_set.source_language, validation_set.target_language
        return {
            "split": self._split,
            "set_index": set_index,
            "indices": indices.tolist(),
            "languages": torch.tensor([[*map(self._languages.index, direction)]] * len(indices)),
            "target": torch.from_numpy(validation_set.target.get_padded_batch(indices)),
            "source": torch.from_numpy(source.get_padded_batch(indices)) if source else None,
        }

    def _translate(self, sample: Sample, model: InferenceModel) -> tuple[Tensor, Tensor]:
        """Returns the source tokens, and the statistics `[set_count, STATISTIC_COUNT]`."""
        source, languages, pivot_statistics = sample["source"], sample["languages"], None
        if source is None:
            source, pivot_statistics = model.translate_greedy(
                sample["target"], languages.flip(1), DEFAULT_LENGTH_LIMIT
            )
        output = model.translate_greedy(source, languages, DEFAULT_LENGTH_LIMIT).tokens
        hypotheses = [*map(self._vocabulary.decode, output.tolist())]
        if pivot_statistics is not None:
            hypotheses = blank_failed_round_trips(hypotheses, pivot_statistics)
        # Ranks sum their logs by position, so each batch has a row for every set.
        statistics, index = torch.zeros(len(self._sets), STATISTIC_COUNT), sample["set_index"]
        statistics[index] += torch.tensor(
            self._sets[index].compute_statistics(hypotheses, sample["indices"])
        )
        return source, statistics

    def run_step(self, sample: Sample, model: InferenceModel, criterion: FairseqCriterion) -> Log:
        """Returns the loss and the translation statistics of one batch."""
        source, statistics = self._translate(sample, model)
        target = sample["target"]
        batch = PairBatch(source, target, sample["languages"])
        _, (loss_sums,) = criterion(model.model, [batch], torch.ones(1, device=target.device))
        return {
            "statistics": statistics.flatten(),
            "loss/valid": loss_sums,
            "ntokens": int((target != PAD).sum()),
            "nsentences": len(target),
        }

    def log_metrics(self, totals: Totals) -> None:
        """Adds a batch's statistics to fairseq's meters, from which it derives each metric."""
        counts = totals["statistics"]
        for index, count in enumerate(counts):
            metrics.log_scalar_sum(f"_statistic_{index}", count)

        def derive_metric(key: str, meters: Any) -> float:
            sums = (meters[f"_statistic_{index}"].sum for index in range(len(counts)))
            return self._compute_metric(key, sums)

        for key in self.metrics:
            metrics.log_derived(key, partial(derive_metric, key))

    @torch.no_grad()
    def score_model(self, model: InferenceModel, key: str, limits: BatchLimits) -> float:
        """Returns the metric `key` of `model` over all batches, outside fairseq's loop."""
        totals = torch.zeros(len(self._sets), STATISTIC_COUNT)
        for build_sample in self.build_epoch(limits):
            sample = utils.apply_to_sample(lambda ids: ids.to(model.model.device), build_sample())
            totals += self._translate(sample, model)[1]
        return self._compute_metric(key, totals.flatten().tolist())

    def _compute_metric(self, key: str, statistics: Iterable[float]) -> float:
        function, set_indices = self.metrics[key]
        rows = np.fromiter(statistics, float).reshape(-1, STATISTIC_COUNT)
        return round(function(rows[set_indices].tolist()), 2)
