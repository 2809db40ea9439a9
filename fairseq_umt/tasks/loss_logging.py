"""Sums the logs of batches and ranks, and reports them to fairseq's meters."""

import math
from collections.abc import Iterable
from functools import reduce
from operator import add
from typing import Any

from fairseq.logging import metrics
from torch import Tensor

from fairseq_umt.errors import DivergenceError
from fairseq_umt.tasks.step import Log

Totals = dict[str, Any]  # summed logs, as Python numbers and lists


def sum_logs(logging_outputs: list[Log]) -> Totals:
    """Returns the sum for each key, with tensors converted to numbers and lists."""
    totals: Totals = {}
    for key in logging_outputs[0]:
        total = reduce(add, (log[key] for log in logging_outputs))
        totals[key] = total.tolist() if isinstance(total, Tensor) else total
    return totals


def log_losses(totals: Totals, objective_names: Iterable[str]) -> None:
    """Logs the throughput, and the overall and per-objective losses in bits per token."""
    metrics.log_speed("wps", totals["ntokens"], priority=90, round=1)
    metrics.log_scalar("wpb", totals["ntokens"], priority=180, round=1)
    metrics.log_scalar("bsz", totals["nsentences"], priority=190, round=1)

    losses = {
        key.removeprefix("loss/"): sums for key, sums in totals.items() if key.startswith("loss/")
    }
    loss, nll, _, tokens = map(sum, zip(*losses.values(), strict=True))
    if not math.isfinite(loss):
        raise DivergenceError("loss")
    log_mean("loss", loss / math.log(2), tokens)
    log_mean("nll_loss", nll / math.log(2), tokens)
    for name in objective_names:
        if name in losses:
            log_mean(f"{name}_loss", losses[name][0] / math.log(2), losses[name][3], priority=20)


def log_mean(name: str, total: float, count: float, priority: int = 10) -> None:
    """Logs `total / count` with weight `count`, unless `count` is 0."""
    if count > 0:
        metrics.log_scalar(name, total / count, count, priority=priority, round=3)


def remove_unused_meters() -> None:
    """Removes meters without a value, which fairseq would log as None for a disabled objective."""
    for meters in metrics.get_active_aggregators():
        for name in [name for name, meter in meters.items() if getattr(meter, "val", 0) is None]:
            del meters[name]
            meters.priorities = [entry for entry in meters.priorities if entry[2] != name]
