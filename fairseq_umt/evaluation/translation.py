"""Evaluates translations against references: scores, significance, entities and copy rate."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sacrebleu.metrics.chrf import CHRF

from fairseq_umt.evaluation.bootstrap import (
    RESAMPLE_COUNT,
    SEED,
    BootstrapScore,
    compute_paired_bootstrap,
)
from fairseq_umt.text import metrics
from fairseq_umt.text.entities import WORD, find_missing_entities, find_names, find_numerals
from fairseq_umt.text.readers import normalize_text


class MissingEntities(NamedTuple):
    """The names and numbers that one output line lacks."""

    line_index: int
    missing: list[str]


@dataclass(frozen=True)
class SystemEvaluation:
    """One system's results. The rates are in percent, and None if there is nothing to count."""

    scores: dict[str, BootstrapScore]  # by metric name
    name_recall: float | None
    number_recall: float | None
    copy_rate: float
    missing_entities: list[MissingEntities]  # the line that lacks the most comes first

    def to_json(self) -> dict[str, Any]:
        """Returns the fields under the keys of `evaluate translation --json`."""
        return {
            **{
                name: {"score": score.value, "interval": score.interval, "p_value": score.p_value}
                for name, score in self.scores.items()
            },
            "names_kept": self.name_recall,
            "numbers_kept": self.number_recall,
            "copied": self.copy_rate,
            "missing": [
                {"line": index + 1, "entities": missing} for index, missing in self.missing_entities
            ],
        }


def evaluate_systems(
    sources: Sequence[str],
    references: Sequence[str],
    systems: Mapping[str, Sequence[str]],
    tokenizer: str,
    lowercase: bool,
) -> tuple[dict[str, SystemEvaluation], dict[str, str]]:
    """Returns each system's evaluation and each metric's signature. The lines are unnormalized."""
    word_order = metrics.CHRF_PLUS_WORD_ORDER
    bleu, chrf = (
        np.array(
            [
                [
                    compute_statistics([output], [reference], lowercase=lowercase)
                    for output, reference in zip(outputs, references, strict=True)
                ]
                for outputs in systems.values()
            ],
            float,
        )
        for compute_statistics in (
            partial(metrics.compute_bleu_statistics, tokenizer=tokenizer),
            partial(metrics.compute_chrf_statistics, word_order=word_order),
        )
    )
    character_chrf = chrf[..., : metrics.CHRF_STATISTIC_COUNT]
    scores, signatures = {}, {}
    for metric, statistics, compute_score in (
        (metrics.create_bleu(tokenizer, lowercase), bleu, metrics.compute_bleu),
        (CHRF(lowercase=lowercase), character_chrf, metrics.compute_chrf),
        (CHRF(lowercase=lowercase, word_order=word_order), chrf, metrics.compute_chrf),
    ):
        name = metric.corpus_score([""], [[""]]).name  # a metric has no signature before its use
        signature = metric.get_signature()
        signature.update("bs", RESAMPLE_COUNT)
        signature.update("seed", SEED)
        scores[name] = compute_paired_bootstrap(statistics, compute_score)
        signatures[name] = str(signature)
    evaluations = {
        name: _evaluate_system(
            {metric: column[index] for metric, column in scores.items()},
            [[*map(normalize_text, row)] for row in zip(sources, references, outputs, strict=True)],
        )
        for index, (name, outputs) in enumerate(systems.items())
    }
    return evaluations, signatures


def _evaluate_system(
    scores: dict[str, BootstrapScore], rows: Sequence[Sequence[str]]
) -> SystemEvaluation:
    """Each of `rows` has a source, a reference and an output."""
    recalls: list[float | None] = []
    missing_by_line: list[list[str]] = [[] for _ in rows]
    for find_entities in (find_names, find_numerals):
        expected_count = missing_count = 0
        for index, (source, reference, output) in enumerate(rows):
            expected = find_entities(source) & find_entities(reference)
            missing = find_missing_entities(expected, output)
            expected_count += expected.total()
            missing_count += missing.total()
            missing_by_line[index] += missing.elements()
        recalls.append(100 * (1 - missing_count / expected_count) if expected_count else None)

    is_copied: list[bool] = []
    for source, _, output in rows:
        source_words = {*WORD.findall(source.lower())}
        is_copied += (word in source_words for word in WORD.findall(output.lower()))
    lines = [MissingEntities(*line) for line in enumerate(missing_by_line) if line[1]]
    lines.sort(key=lambda line: -len(line.missing))
    copy_rate = 100 * sum(is_copied) / max(len(is_copied), 1)
    return SystemEvaluation(scores, recalls[0], recalls[1], copy_rate, lines)


def build_summary_table(evaluations: Mapping[str, SystemEvaluation]) -> list[list[str]]:
    """Returns a header row, and a row of formatted results for each system."""

    def format_score(score: BootstrapScore) -> str:
        p_value = "" if score.p_value is None else f" (p = {score.p_value:.3f})"
        return f"{score.value:.1f} ± {score.interval:.1f}{p_value}"

    metric_names = next(iter(evaluations.values())).scores
    rows = [["system", *metric_names, "names kept", "numbers kept", "copied"]]
    for name, evaluation in evaluations.items():
        rates = evaluation.name_recall, evaluation.number_recall, evaluation.copy_rate
        cells = ("-" if rate is None else f"{rate:.1f}%" for rate in rates)
        rows.append([name, *map(format_score, evaluation.scores.values()), *cells])
    return rows
