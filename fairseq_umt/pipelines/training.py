"""A training stage: its typed config, and the trainer subprocess that runs it."""

import json
import logging
import os
import shlex
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO, Literal

from fairseq_umt import USER_DIR
from fairseq_umt.checkpoints.checkpoint import load_state
from fairseq_umt.errors import InputError
from fairseq_umt.pipelines.progress import Progress

logger = logging.getLogger(__name__)

LOG_FILE = "train.log"
METRICS_FILE = "metrics.jsonl"
METRICS_PATH_VARIABLE = "FAIRSEQ_UMT_METRICS_PATH"
TRAINER_OVERHEAD_SECONDS = 12  # of start-up and exit, which the trainer's own clock does not count
_UNREACHED_EPOCH = 10**6
_POLL_SECONDS = 0.1
_VALIDATION_LABELS = {
    "bleu": "BLEU",
    "chrf": "chrF",
    "round_trip": "round-trip BLEU",
    "chrf_round_trip": "round-trip chrF",
    "accuracy": "masked-LM accuracy",
    "matching": "sentence retrieval accuracy",
    "loss": "loss",
}


@dataclass(frozen=True, kw_only=True)
class TrainingConfig:
    """The settings of one `fairseq-train` call. A field that is None keeps the task's default."""

    task: Literal["unsupervised_translation", "xlm_pretrain"]
    arch: str
    max_tokens: int
    warmup_updates: int
    seed: int
    cpu: bool
    precision: str
    # By objective: a constant, or a schedule such as "0:1,500:0".
    objective_weights: Mapping[str, float | str] = field(default_factory=dict)
    max_seconds: float | None = None  # including the time before an interruption
    max_updates: int | None = None  # one of the two limits must be set
    decay_learning_rate: bool = True  # linearly, to 0 at the limit
    learning_rate: float | None = None
    dropout: float | None = None
    input_noise: bool = True
    synthetic_updates: int | None = None
    mask_probability: float | None = None
    tokens_per_sample: int | None = None
    matching_layer: int | None = None
    pretrained: Path | None = None
    frozen_modules: Sequence[str] = ()
    world_size: int | None = None
    validate: bool = False
    save_interval_updates: int | None = None  # None saves only the final weights
    log_interval: int = 50

    def to_arguments(self) -> list[str]:
        """Returns the equivalent flags of `fairseq-train`."""
        hours = None if self.max_seconds is None else f"{max(self.max_seconds, 1) / 3600:.5f}"
        flags: dict[str, object] = {
            "--task": self.task,
            "--arch": self.arch,
            "--pretrained": self.pretrained,
            "--freeze": ",".join(self.frozen_modules) or None,
            **{f"--{name}-weight": weight for name, weight in self.objective_weights.items()},
            "--synthetic-updates": self.synthetic_updates,
            "--mask-share": self.mask_probability,
            "--tokens-per-sample": self.tokens_per_sample,
            "--matching-layer": self.matching_layer,
            "--max-tokens": self.max_tokens,
            "--lr": self.learning_rate,
            "--warmup-updates": self.warmup_updates,
            "--dropout": self.dropout,
            "--stop-time-hours": hours,
            "--max-update": self.max_updates,
            "--seed": self.seed,
            "--precision": self.precision,
            "--cpu": self.cpu,
            "--distributed-world-size": self.world_size,
            "--disable-validation": not self.validate,
            "--validate-interval": _UNREACHED_EPOCH,
            "--save-interval": _UNREACHED_EPOCH,
            "--no-epoch-checkpoints": True,
            "--log-format": "json",
            "--log-interval": self.log_interval,
        }
        if self.decay_learning_rate:
            flags |= {"--decay-hours": hours, "--decay-updates": self.max_updates}
        if not self.input_noise:
            flags |= {"--word-shuffle": 0, "--word-drop": 0, "--word-blank": 0}
        if self.save_interval_updates:
            flags["--save-interval-updates"] = self.save_interval_updates
            flags["--keep-interval-updates"] = 1
        else:
            flags["--no-save-optimizer-state"] = True
        arguments = []
        for flag, value in flags.items():
            if value is True:
                arguments.append(flag)
            elif value is not None and value is not False:
                arguments += [flag, str(value)]
        return arguments


def train_model(
    data_directory: Path, save_directory: Path, config: TrainingConfig, progress: Progress
) -> None:
    """Trains in a subprocess, which resumes from the last checkpoint in `save_directory`."""
    save_directory.mkdir(exist_ok=True)
    log_path, metrics_path = save_directory / LOG_FILE, save_directory / METRICS_FILE
    arguments = [str(data_directory), "--user-dir", str(USER_DIR), *config.to_arguments()]
    arguments += ["--save-dir", str(save_directory)]
    command = f"$ {shlex.join(['fairseq-train', *arguments])}"
    logger.debug("%s", command)
    if config.max_seconds:
        seconds_left = max(config.max_seconds - _read_training_seconds(save_directory), 0)
        progress.update_stage("", seconds_left + TRAINER_OVERHEAD_SECONDS)
    with open(log_path, "ab", buffering=0) as log_file, open(metrics_path, "a+b") as metrics_file:
        log_file.write(os.fsencode(f"{command}\n"))
        # -P keeps modules in the working directory from shadowing installed ones.
        with subprocess.Popen(
            [sys.executable, "-u", "-P", "-m", "fairseq_umt.pipelines.trainer", *arguments],
            stdin=subprocess.PIPE,
            stdout=log_file,
            stderr=subprocess.STDOUT,
            env={**os.environ, METRICS_PATH_VARIABLE: str(metrics_path)},
        ) as process:
            for metrics in _follow_metrics(metrics_file, process):
                _report_metrics(metrics, config, progress)
    if process.returncode < 0:
        raise InputError(
            f"fairseq-train was killed by signal {-process.returncode} (see {log_path})"
        )
    if process.returncode:
        last_line = log_path.read_text(errors="replace").strip().splitlines()[-1]
        cause = last_line.removeprefix("error: ")
        raise InputError(f"fairseq-train failed: {cause} (see {log_path})")


def _read_training_seconds(save_directory: Path) -> float:
    """Returns the training time in the last checkpoint, or 0 if that is missing or truncated."""
    with suppress(InputError):
        state = load_state(save_directory / "checkpoint_last.pt")
        return state["extra_state"]["previous_training_time"]
    return 0


def _follow_metrics(file: BinaryIO, process: subprocess.Popen[bytes]) -> Iterator[dict[str, Any]]:
    """Yields each record that is appended to `file` until `process` has exited."""
    incomplete_line, is_running = b"", True
    while is_running:
        time.sleep(_POLL_SECONDS)
        is_running = process.poll() is None
        *lines, incomplete_line = (incomplete_line + file.read()).split(b"\n")
        yield from map(json.loads, lines)


def _report_metrics(metrics: dict[str, Any], config: TrainingConfig, progress: Progress) -> None:
    if metrics["event"] == "warning":
        logger.warning("warning: %s", metrics["message"])
    elif metrics["event"] == "valid":
        scores = ", ".join(
            f"{label} {metrics[name]:.1f}"
            for name, label in _VALIDATION_LABELS.items()
            if name in metrics
        )
        logger.info("validation at update %d: %s", metrics["num_updates"], scores)
    elif metrics["event"] == "train_inner":
        update, seconds_left = metrics["num_updates"], None
        if config.max_updates:
            seconds_left = metrics["wall"] * (config.max_updates / update - 1)
            seconds_left += TRAINER_OVERHEAD_SECONDS / 2
        progress.update_stage(f" (update {update:.0f}, loss {metrics['loss']:.2f})", seconds_left)
