"""Child processes for native calls that cannot be interrupted or that start other programs.

Each child has its own process group and temporary directory. The parent removes both on any
exception, such as KeyboardInterrupt. If the parent is killed, the child removes them itself.
"""

import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

_CALL_FILE = "call.pickle"
_RESULT_FILE = "result.pickle"


def run_in_subprocesses[T](calls: Iterable[Callable[[], T]]) -> list[T]:
    """Runs picklable calls concurrently, each in a new interpreter, and returns their results.

    A call's exception is re-raised. A child that exits without a result raises ChildProcessError.
    """
    with ExitStack() as stack:
        children = [stack.enter_context(_start_child(call)) for call in calls]
        return [_wait_for_result(process, directory) for process, directory in children]


@contextmanager
def _start_child(call: Callable[[], object]) -> Iterator[tuple[subprocess.Popen[bytes], Path]]:
    with tempfile.TemporaryDirectory(prefix="fairseq-umt-") as directory:
        Path(directory, _CALL_FILE).write_bytes(pickle.dumps(call))
        with subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, directory],
            stdin=subprocess.PIPE,  # never written: end-of-file signals the parent's exit
            env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), "TMPDIR": directory},
            process_group=0,
        ) as process:
            try:
                yield process, Path(directory)
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()


def _wait_for_result(process: subprocess.Popen[bytes], directory: Path) -> Any:
    status = process.wait()
    if status < 0:
        raise ChildProcessError(
            f"a child process was ended by signal {-status} ({signal.strsignal(-status)})"
        )
    if status > 0:
        raise ChildProcessError(f"a child process exited with status {status}")
    result, error = pickle.loads((directory / _RESULT_FILE).read_bytes())
    if error is not None:
        raise error
    return result


def _run_child(directory: Path) -> None:
    threading.Thread(target=_exit_with_parent, args=[directory], daemon=True).start()
    outcome: tuple[object, Exception | None]
    try:
        outcome = pickle.loads((directory / _CALL_FILE).read_bytes())(), None
    except Exception as error:
        outcome = None, error
    (directory / _RESULT_FILE).write_bytes(pickle.dumps(outcome))


def _exit_with_parent(directory: Path) -> None:
    os.read(sys.stdin.fileno(), 1)
    shutil.rmtree(directory, ignore_errors=True)
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    _run_child(Path(sys.argv[1]))
