"""Reports a pipeline's current stage and its time left, on stderr and in a log file."""

import logging
import math
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

logger = logging.getLogger(__name__)

LOG_FILE = "progress.log"
_REFRESH_SECONDS = 1  # of the status line on a terminal
_LOG_INTERVAL_SECONDS = 30
_PRIOR_SECONDS = 20  # keeps short stages from dominating the measured slowdown


@dataclass
class StageStatus:
    """A running stage, with the durations in seconds that the time left is estimated from."""

    label: str
    estimated_seconds: float
    later_seconds: float  # estimated, of the remaining stages
    earlier_seconds: float  # measured, of the finished stages
    earlier_estimate: float  # of the same stages
    has_time_limit: bool  # whether the last stage shrinks to make the pipeline end on time
    start_time: float = field(default_factory=time.monotonic)
    reported_seconds: float = 0  # the stage's own estimate of its duration, once it has one
    detail: str = ""

    def estimate_seconds_left(self, elapsed_seconds: float) -> float:
        """Returns the time left in the whole pipeline, which is not positive if it is overdue."""
        if self.has_time_limit:
            duration = self.reported_seconds or self.estimated_seconds
            return duration + self.later_seconds - elapsed_seconds
        measured = self.earlier_seconds + _PRIOR_SECONDS
        estimated = self.earlier_estimate + _PRIOR_SECONDS
        duration = self.reported_seconds or self.estimated_seconds * measured / estimated
        duration = max(duration, elapsed_seconds)
        slowdown = (measured + duration) / (estimated + self.estimated_seconds)
        return duration - elapsed_seconds + slowdown * self.later_seconds


class Progress:
    """The running stages, outermost first. `open_progress` creates it."""

    def __init__(self) -> None:
        self._statuses: list[StageStatus] = []

    def skip_stage(self, status: StageStatus) -> None:
        """Reports a stage that an earlier command finished."""
        logger.info("%s: already done", _join_labels([*self._statuses, status]))

    @contextmanager
    def track_stage(self, status: StageStatus) -> Iterator[None]:
        """Reports the start and the successful end of the block as those of a stage."""
        outer_statuses = self._statuses
        self._statuses = [*outer_statuses, status]  # a new list, since another thread reads it
        logger.info("%s", self.format_status())
        try:
            yield
            duration = format_duration(time.monotonic() - status.start_time)
            logger.info("%s: done in %s", _join_labels(self._statuses), duration)
        finally:
            self._statuses = outer_statuses

    def update_stage(self, detail: str, seconds_left: float | None = None) -> None:
        """Sets the current stage's latest metrics, and any new estimate of its own time left."""
        status = self._statuses[-1]
        status.detail = detail
        if seconds_left is not None:
            status.reported_seconds = time.monotonic() - status.start_time + seconds_left

    def format_status(self) -> str:
        """Returns a line with the stage's number and title and the pipeline's time left."""
        if not (statuses := self._statuses):
            return ""
        seconds = statuses[0].estimate_seconds_left(time.monotonic() - statuses[0].start_time)
        if math.isinf(seconds):
            time_left = "time left not yet known"
        elif seconds < 1:
            time_left = "taking longer than estimated"
        else:
            time_left = f"about {format_duration(seconds)} left in total"
        return f"{_join_labels(statuses)}: {time_left}{statuses[-1].detail}"


@contextmanager
def open_progress(directory: Path) -> Iterator[Progress]:
    """Copies the package's log to a file in `directory`, and reports the status periodically."""
    progress, package_logger = Progress(), logging.getLogger("fairseq_umt")
    file_handler = logging.FileHandler(
        directory / LOG_FILE, encoding="utf-8", errors="backslashreplace"
    )
    file_handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    status_line = tqdm(bar_format="{desc}", disable=None, leave=False, dynamic_ncols=True)
    is_terminal, stopped = sys.stderr.isatty(), threading.Event()

    def report_periodically() -> None:
        last_log_time = time.monotonic()
        while not stopped.wait(_REFRESH_SECONDS):
            status = progress.format_status()
            status_line.set_description_str(status)
            if status and time.monotonic() - last_log_time >= _LOG_INTERVAL_SECONDS:
                last_log_time = time.monotonic()
                if is_terminal:
                    file_handler.handle(logging.makeLogRecord({"msg": status}))
                else:
                    logger.info("%s", status)

    with closing(file_handler), status_line, ExitStack() as stack:
        package_logger.addHandler(file_handler)
        stack.callback(package_logger.removeHandler, file_handler)
        if is_terminal:
            stack.enter_context(logging_redirect_tqdm([package_logger]))
        thread = threading.Thread(target=report_periodically, daemon=True)
        thread.start()
        stack.callback(thread.join)
        stack.callback(stopped.set)
        yield progress


def format_duration(seconds: float) -> str:
    """Rounds a duration to seconds, minutes or tenths of an hour."""
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def _join_labels(statuses: list[StageStatus]) -> str:
    return " > ".join(status.label for status in statuses)
