"""The learning rate schedule."""

import time
from dataclasses import dataclass, field

import torch.distributed
from fairseq.dataclass import FairseqDataclass
from fairseq.optim import FairseqOptimizer
from fairseq.optim.lr_scheduler import FairseqLRScheduler, register_lr_scheduler
from omegaconf import II

from fairseq_umt.errors import InputError


@dataclass
class ScheduleConfig(FairseqDataclass):
    """The flags of `umt_schedule`."""

    warmup_updates: int = field(default=500, metadata={"help": "updates of linear warmup"})
    decay_updates: int = field(default=0, metadata={"help": "decay linearly to 0 at this update"})
    decay_hours: float = field(
        default=0, metadata={"help": "decay linearly to 0 after this many hours of training"}
    )
    lr: list[float] = II("optimization.lr")


@register_lr_scheduler("umt_schedule", dataclass=ScheduleConfig)
class UmtSchedule(FairseqLRScheduler):
    """Linear warmup, then linear decay if its end is given, or else inverse square root decay.

    The end is independent of `--max-update`, so that a resumed run equals an uninterrupted one.
    """

    def __init__(self, cfg: ScheduleConfig, optimizer: FairseqOptimizer) -> None:
        super().__init__(cfg, optimizer)
        if len(cfg.lr) != 1:
            raise InputError(f"--lr must be one value with umt_schedule, got {cfg.lr}")
        self._peak_rate, self._warmup_updates = cfg.lr[0], max(cfg.warmup_updates, 1)
        self._decay_updates, self._decay_seconds = cfg.decay_updates, cfg.decay_hours * 3600
        self._start_time = time.monotonic()

    def state_dict(self) -> dict[str, float]:
        """Returns the elapsed training time in seconds."""
        return {"elapsed": time.monotonic() - self._start_time}

    def load_state_dict(self, state_dict: dict[str, float]) -> None:
        """Restores the elapsed training time."""
        self._start_time = time.monotonic() - state_dict.get("elapsed", 0)

    def step_update(self, num_updates: int) -> float:
        """Sets and returns the learning rate after `num_updates`."""
        progress = [num_updates / self._decay_updates] if self._decay_updates else []
        if self._decay_seconds:
            progress.append(self._get_elapsed_seconds() / self._decay_seconds)
        warmup_progress = (num_updates + 1) / self._warmup_updates
        decay = max(1 - max(progress), 0) if progress else min(warmup_progress**-0.5, 1)
        rate = self._peak_rate * min(warmup_progress, 1) * decay
        self.optimizer.set_lr(rate)
        return rate

    def _get_elapsed_seconds(self) -> float:
        elapsed = [time.monotonic() - self._start_time]
        if torch.distributed.is_initialized():  # all ranks must use the same learning rate
            torch.distributed.broadcast_object_list(elapsed)
        return elapsed[0]
