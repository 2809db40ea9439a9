"""Changes to the process that apply only while one of fairseq's commands is running."""

import argparse
import os
import sys
import traceback
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from types import FrameType, TracebackType

from fairseq import utils

from fairseq_umt.checkpoints.checkpoint import STATE_KEY, load_state
from fairseq_umt.errors import InputError


def find_commands(frames: Iterable[tuple[FrameType, int]]) -> set[str]:
    """Returns the names of the `fairseq_cli` modules, such as `train`, that own any of `frames`."""
    paths = (Path(frame.f_code.co_filename) for frame, _ in frames)
    return {path.stem for path in paths if path.parent.name == "fairseq_cli"}


def install_error_hook() -> None:
    """If a fairseq command is on the call stack, makes it print input errors as one line."""
    if find_commands(traceback.walk_stack(None)) and sys.excepthook is sys.__excepthook__:
        sys.excepthook = _report_error
        os.environ["HYDRA_FULL_ERROR"] = "1"  # or Hydra prints a traceback and skips the hook


def _report_error(
    kind: type[BaseException], error: BaseException, trace: TracebackType | None
) -> None:
    if isinstance(error, InputError | OSError) and find_commands(traceback.walk_tb(trace)):
        print(f"error: {error}", file=sys.stderr)
    else:
        sys.__excepthook__(kind, error, trace)


def read_task_name(paths: str) -> str | None:
    """Returns the task of the first checkpoint in `--path`, or None if it is not the plugin's."""
    with suppress(InputError):
        state = load_state(Path(utils.split_paths(paths)[0]))
        if STATE_KEY in state["task_state"]:
            # An imported model stores no task, and aligned_transfer decodes with any model.
            return state["cfg"]["task"].get("_name", "aligned_transfer")
    return None


def infer_task_flag() -> None:
    """Adds the checkpoint's `--task` to the arguments of a fairseq command that has none."""
    if not find_commands(traceback.walk_stack(None)):
        return
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--task")
    parser.add_argument("--path")
    parser.add_argument("--arch", "-a", default="")
    args, _ = parser.parse_known_args()
    if args.task:
        return
    if args.path and (task := read_task_name(args.path)):
        sys.argv += ["--task", task]
    elif args.arch.partition("_")[0] == "umt":
        raise InputError(
            f"--arch {args.arch} requires --task unsupervised_translation, "
            "aligned_transfer or xlm_pretrain"
        )
