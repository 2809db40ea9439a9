import os
import signal
from functools import partial

import pytest

from fairseq_umt.storage.subprocesses import run_in_subprocesses


def test_run_in_subprocesses_returns_results_in_order():
    power, child_pid = run_in_subprocesses([partial(pow, 2, 10), os.getpid])
    assert power == 1024
    assert child_pid != os.getpid()


@pytest.mark.parametrize(
    ("call", "error_type", "message"),
    [
        (partial(int, "x"), ValueError, "invalid literal"),
        (partial(os._exit, 3), ChildProcessError, "status 3"),
        (partial(signal.raise_signal, signal.SIGKILL), ChildProcessError, "signal 9"),
    ],
)
def test_run_in_subprocesses_raises_on_failure_and_stops_other_calls(call, error_type, message):
    with pytest.raises(error_type, match=message):
        run_in_subprocesses([call, signal.pause])
