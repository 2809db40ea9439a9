"""sacreBLEU's paired bootstrap, one resample at a time; `PairedTest` holds them all in memory."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from sacrebleu.significance import estimate_ci

RESAMPLE_COUNT, SEED = 1000, 12345


class BootstrapScore(NamedTuple):
    """A system's score with its uncertainty."""

    value: float
    interval: float  # half the width of the 95% confidence interval
    p_value: float | None  # of the difference from the first system


def compute_paired_bootstrap(
    statistics: np.ndarray, compute_score: Callable[[Sequence[float]], float]
) -> list[BootstrapScore]:
    """Scores each system, given additive `statistics` `[system_count, line_count, dim]`."""
    line_count = statistics.shape[1]

    def score_systems(line_weights: np.ndarray) -> list[float]:
        return [compute_score(totals) for totals in (line_weights @ statistics).tolist()]

    generator = np.random.default_rng(SEED)
    samples = (generator.choice(line_count, line_count) for _ in range(RESAMPLE_COUNT))
    scores = np.array(score_systems(np.ones(line_count)))
    resampled = np.array(
        [score_systems(np.bincount(sample, minlength=line_count)) for sample in samples]
    )
    differences = abs(resampled - resampled[:, :1])
    extreme_counts = (differences - differences.mean(0) >= abs(scores - scores[0])).sum(0)
    p_values = [None, *((extreme_counts[1:] + 1) / (RESAMPLE_COUNT + 1)).tolist()]
    intervals = [float(estimate_ci(column)[1]) for column in resampled.T]
    return [*map(BootstrapScore, scores.tolist(), intervals, p_values)]
