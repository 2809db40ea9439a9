"""The subprocess of a training stage: `fairseq-train`, which also writes JSON-lines metrics.

Each line of the metrics file is an object whose `event` is `train_inner`, `train` or `valid`, with
fairseq's statistics as numbers; or `warning`, with a `message`.
"""

import json
import logging
import os
import sys
import threading

from fairseq_cli.train import cli_main

import fairseq_umt.plugin  # noqa: F401
from fairseq_umt.errors import InputError
from fairseq_umt.pipelines.training import METRICS_PATH_VARIABLE
from fairseq_umt.tasks.checkpoint_copies import install_atomic_copy


class MetricsFormatter(logging.Formatter):
    """Formats the plugin's warnings and fairseq's statistics as lines of the metrics file."""

    def format(self, record: logging.LogRecord) -> str:
        if record.levelno >= logging.WARNING:
            return json.dumps({"event": "warning", "message": record.getMessage()})
        # With `--log-format json`, fairseq logs one object under the name of the event.
        metrics = {
            name.removeprefix(f"{record.name}_"): float(value)
            for name, value in json.loads(record.getMessage()).items()
            if value is not None
        }
        return json.dumps({"event": record.name, **metrics})


def _add_metrics_handlers(path: str) -> None:
    for name, level in (
        ("fairseq.logging.progress_bar", logging.INFO),
        ("fairseq_umt", logging.WARNING),
    ):
        handler = logging.FileHandler(path)
        handler.setLevel(level)
        handler.setFormatter(MetricsFormatter())
        logging.getLogger(name).addHandler(handler)


def _exit_with_parent() -> None:
    """The parent holds stdin open, so its end is noticed even after SIGKILL."""
    while os.read(sys.stdin.fileno(), 1):
        pass
    os._exit(1)


# With several GPUs, each rank imports this module again under the second name.
if __name__ in ("__main__", "__mp_main__"):
    _add_metrics_handlers(os.environ[METRICS_PATH_VARIABLE])
    install_atomic_copy()

if __name__ == "__main__":
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    try:
        cli_main()
    except (InputError, OSError) as error:
        sys.exit(f"error: {error}")
