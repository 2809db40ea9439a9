"""The `fairseq-umt` command. Subcommands import their libraries lazily, so `--help` is fast."""

import argparse
import logging
import os
import signal
import sys
from collections.abc import Sequence

from fairseq_umt.cli import (
    adapt,
    align,
    demo,
    doctor,
    embed,
    evaluate,
    export,
    import_model,
    map_vectors,
    mine,
    prepare,
    run,
    score,
    smt,
    translate,
    user_dir,
    vectors,
    word_by_word,
)
from fairseq_umt.cli.options import add_subcommands
from fairseq_umt.errors import InputError

_SUBCOMMANDS = {
    "demo": demo,
    "run": run,
    "translate": translate,
    "prepare": prepare,
    "word-by-word": word_by_word,
    "align": align,
    "import": import_model,
    "export": export,
    "embed": embed,
    "adapt": adapt,
    "mine": mine,
    "score": score,
    "vectors": vectors,
    "map": map_vectors,
    "smt": smt,
    "evaluate": evaluate,
    "user-dir": user_dir,
    "doctor": doctor,
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs the subcommand in `arguments` (default: `sys.argv`), and returns its exit status."""
    parser = argparse.ArgumentParser(
        "fairseq-umt",
        description="Machine translation for languages with few translations or none.",
    )
    add_subcommands(parser, _SUBCOMMANDS)
    args = parser.parse_args(arguments)
    _log_to_stderr()
    previous_handler = signal.signal(signal.SIGTERM, _exit_on_signal)
    try:
        return args.main(args) or 0
    except BrokenPipeError:  # the reader, such as `head`, has closed the pipe
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return 130
    finally:
        signal.signal(signal.SIGTERM, previous_handler)


def _exit_on_signal(signal_number: int, _frame: object) -> None:
    """Unwinds the stack, so that child processes, temporary files and locks are released."""
    raise SystemExit(128 + signal_number)


def _log_to_stderr() -> None:
    logger = logging.getLogger("fairseq_umt")
    logger.handlers = [logging.StreamHandler()]
    logger.propagate = False
    logger.setLevel(logging.INFO)
