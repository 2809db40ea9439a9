"""The sentences and the score by which checkpoints, and the engines of a run, are compared."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations
from statistics import mean

from torch import Tensor

from fairseq_umt.data.corpus import Corpus
from fairseq_umt.data.dataset import CorpusKey, Direction, PreparedDataset
from fairseq_umt.text import metrics

STATISTIC_COUNT = metrics.BLEU_STATISTIC_COUNT + metrics.CHRF_STATISTIC_COUNT
_CHRF_SCALE = 0.1
_MAX_COPIED_FRACTION = 0.9


@dataclass(frozen=True)
class ValidationSet:
    """The references of one direction. A round trip first translates them to get its sources."""

    source_language: str
    target_language: str
    source: Corpus | None  # None for a round trip
    target: Corpus
    references: list[str]  # `target` as raw text
    tokenizer: str  # sacreBLEU's

    def compute_statistics(self, hypotheses: Sequence[str], indices: Sequence[int]) -> list[int]:
        """Returns the BLEU statistics, then the chrF statistics, of the sentences at `indices`."""
        references = [self.references[index] for index in indices]
        return [
            *metrics.compute_bleu_statistics(hypotheses, references, self.tokenizer),
            *metrics.compute_chrf_statistics(hypotheses, references),
        ]


def open_validation_sets(
    dataset: PreparedDataset,
    languages: Sequence[str],
    split: str = "valid",
    directions: Sequence[Direction] | None = None,
    include_round_trips: bool = False,
    tokenizer: str | None = None,
) -> list[ValidationSet]:
    """Returns the pairs of `split` in `directions` (default: all), or else held-out round trips.

    With `include_round_trips`, the round trips follow the pairs. A `tokenizer` overrides the
    language's.
    """
    if tokenizer:
        metrics.create_bleu(tokenizer)  # rejects an unusable one before training starts
    directions = directions or [*permutations(languages, 2)]

    def open_set(key: CorpusKey, source: str, target: str) -> ValidationSet:
        references = dataset.read_references(key, target)
        return ValidationSet(
            source,
            target,
            dataset.open_corpus(key, source) if source in key.languages else None,
            dataset.open_corpus(key, target),
            references,
            tokenizer or metrics.select_bleu_tokenizer(target, references),
        )

    sets = [
        open_set(key, *direction)
        for key in dataset.find_corpora(split, 2, languages)
        for direction in key.directions
        if direction in directions
    ]
    if include_round_trips or not sets:
        sets += [
            open_set(key, pivot, *key.languages)
            for key in dataset.find_corpora("heldout", 1, languages)
            for pivot in languages
            if {(pivot, *key.languages), (*key.languages, pivot)} <= {*directions}
        ]
    return sets


def blank_failed_round_trips(hypotheses: Sequence[str], pivot_statistics: Tensor) -> list[str]:
    """Empties each hypothesis whose pivot sentence is a copy or is in the wrong language.

    `pivot_statistics` is `[batch_size, 3]`, from `build_back_translation_batch`.
    """
    lengths, copied_counts, is_wrong_language = pivot_statistics.T
    is_failed = is_wrong_language.bool() | (copied_counts >= _MAX_COPIED_FRACTION * lengths)
    return [
        "" if failed else hypothesis
        for hypothesis, failed in zip(hypotheses, is_failed.tolist(), strict=True)
    ]


def compute_mean_bleu(statistics: Sequence[Sequence[float]]) -> float:
    """Returns the mean BLEU of validation sets, given the summed `statistics` of each."""
    return mean(metrics.compute_bleu(row[: metrics.BLEU_STATISTIC_COUNT]) for row in statistics)


def compute_mean_chrf(statistics: Sequence[Sequence[float]]) -> float:
    """Like `compute_mean_bleu`, for chrF."""
    return mean(metrics.compute_chrf(row[metrics.BLEU_STATISTIC_COUNT :]) for row in statistics)


def compute_validation_score(statistics: Sequence[Sequence[float]]) -> float:
    """Returns max(BLEU, chrF / 10): BLEU, except near 0, where too few n-grams match to rank by."""
    return max(compute_mean_bleu(statistics), _CHRF_SCALE * compute_mean_chrf(statistics))
