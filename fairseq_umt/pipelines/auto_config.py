"""Chooses the architecture, batch size and duration of a run from its corpus and its device."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch

from fairseq_umt.data.dataset import PreparedDataset
from fairseq_umt.nn.config import PRESETS
from fairseq_umt.ops import native
from fairseq_umt.ops.device import select_dtype
from fairseq_umt.pipelines.run_config import RunConfig

_FLOPS_PER_PARAMETER = 8  # for one token: six to train on it, two to back-translate it
_FLOPS_UTILIZATION = {"cpu": 0.5, "cuda": 0.2}
_MAX_PARAMETERS_PER_CORPUS_TOKEN = 5
_MIN_TRAINED_TOKENS_PER_PARAMETER = {**dict.fromkeys(PRESETS, 8), "umt_tiny": 1}
_DEFAULT_MINUTES_RANGE = {"cpu": (3, 120), "cuda": (3, 1440)}
_MAX_EPOCHS_WITHOUT_DROPOUT = 6
_TARGET_UPDATE_COUNT = 10_000
_BATCH_TOKENS_RANGE = {"cpu": (512, 4096), "cuda": (2048, 4096)}
_MAX_UPDATES_PER_SECOND = 100  # the trainer's own overhead
_MIN_SMT_CORE_MINUTES = 8
_MAX_SMT_CORES = 4  # much of its work is single-threaded


@dataclass(frozen=True)
class AutoConfig:
    """The settings that a run chooses once and keeps when it resumes."""

    arch: str
    minutes: float
    max_tokens: int
    updates_per_second: float  # a rough estimate, for checkpoint intervals and schedules
    smt_core_minutes: float  # of the whole run if it builds a phrase-based system, or else 0

    def to_state(self) -> dict[str, Any]:
        """Returns the fields under their keys in the state file."""
        return {
            "arch": self.arch,
            "minutes": self.minutes,
            "max_tokens": self.max_tokens,
            "updates_per_second": self.updates_per_second,
            "smt_core_minutes": self.smt_core_minutes,
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> "AutoConfig":
        """The inverse of `to_state`."""
        return cls(
            state["arch"],
            state["minutes"],
            state["max_tokens"],
            state["updates_per_second"],
            state.get("smt_core_minutes", 0),
        )

    def needs_dropout(self, dataset: PreparedDataset, minutes: float, device: torch.device) -> bool:
        """Whether there is parallel text, or the smallest corpus is read for many epochs."""
        tokens = 60 * minutes * self.updates_per_second * get_world_size(device) * self.max_tokens
        epochs = tokens / dataset.get_token_counts(dataset.languages).sum(1).min()
        return bool(dataset.find_corpora("train", 2)) or epochs > _MAX_EPOCHS_WITHOUT_DROPOUT


def choose_auto_config(
    config: RunConfig, dataset: PreparedDataset, device: torch.device
) -> AutoConfig:
    """Picks the largest architecture that the corpus size and the duration allow."""
    corpus_tokens = int(dataset.get_token_counts(dataset.languages).sum())
    peak_flops = _measure_peak_flops(device, select_dtype(device, config.precision))
    flops = get_world_size(device) * _FLOPS_UTILIZATION[device.type] * peak_flops
    parameter_counts = {
        arch: 28 * layer_count * embed_dim**2 + len(dataset.vocabulary) * embed_dim
        for arch, (layer_count, embed_dim, _) in PRESETS.items()
    }
    tokens_per_second = {
        arch: flops / (_FLOPS_PER_PARAMETER * parameter_counts[arch]) for arch in PRESETS
    }

    smallest_arch, *larger_archs = [config.arch] if config.arch else PRESETS
    max_parameter_count = _MAX_PARAMETERS_PER_CORPUS_TOKEN * corpus_tokens
    candidates = [arch for arch in larger_archs if parameter_counts[arch] <= max_parameter_count]
    epoch_minutes = corpus_tokens / tokens_per_second[[smallest_arch, *candidates][-1]] / 60
    minutes = config.minutes or round(
        _clamp(config.epochs * epoch_minutes, *_DEFAULT_MINUTES_RANGE[device.type])
    )
    trainable_archs = [
        arch
        for arch in candidates
        if tokens_per_second[arch] * 60 * minutes
        >= _MIN_TRAINED_TOKENS_PER_PARAMETER[arch] * parameter_counts[arch]
    ]
    arch = [smallest_arch, *trainable_archs][-1]

    batches_per_update = len(dataset.languages) * get_world_size(device)
    ideal_tokens = (
        tokens_per_second[arch] * 60 * minutes / _TARGET_UPDATE_COUNT / batches_per_update
    )
    max_tokens = 128 * round(_clamp(ideal_tokens, *_BATCH_TOKENS_RANGE[device.type]) / 128)
    updates_per_second = tokens_per_second[arch] / (max_tokens * batches_per_update)
    return AutoConfig(
        arch,
        minutes,
        max_tokens,
        min(updates_per_second, _MAX_UPDATES_PER_SECOND),
        _compute_smt_core_minutes(config, minutes),
    )


def predict_auto_config(config: RunConfig) -> AutoConfig:
    """Returns provisional settings, which serve to list the stages before the data is prepared."""
    minutes = config.minutes or _DEFAULT_MINUTES_RANGE["cpu"][1]
    return AutoConfig("", minutes, 0, 10, _compute_smt_core_minutes(config, minutes))


def get_world_size(device: torch.device) -> int:
    """Returns the number of training processes: one for each GPU."""
    return torch.cuda.device_count() if device.type == "cuda" else 1


def _compute_smt_core_minutes(config: RunConfig, minutes: float) -> float:
    """A phrase-based system is for two languages, and cannot use parallel text."""
    core_minutes = minutes * min(torch.get_num_threads(), _MAX_SMT_CORES)
    use_smt = config.smt
    if use_smt is None:
        use_smt = (
            config.monolingual_language_count == 2
            and config.word_by_word
            and not config.has_parallel_text
            and core_minutes >= _MIN_SMT_CORE_MINUTES
            and bool(native.load_extension())
        )
    return core_minutes if use_smt else 0


def _clamp(value: float, minimum: float, maximum: float) -> float:
    return min(max(value, minimum), maximum)


def _measure_peak_flops(device: torch.device, dtype: torch.dtype) -> float:
    size = 4096 if device.type == "cuda" else 1024
    matrix = torch.randn(size, size, device=device).to(dtype)

    (matrix @ matrix)[0, 0].item()  # the first product includes initialization
    # The minimum over one second excludes transient load on the machine.
    min_seconds, deadline = math.inf, time.perf_counter() + 1
    while (start_time := time.perf_counter()) < deadline:
        (matrix @ matrix)[0, 0].item()
        min_seconds = min(min_seconds, time.perf_counter() - start_time)
    return 2 * size**3 / min_seconds
