"""A signal during a native call stops the command and leaves no process or temporary file."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

# Replaces the `align` subcommand by a call of eflomal that would run for minutes.
_SCRIPT = """
import sys
from fairseq_umt import cli
from fairseq_umt.text import alignment

def align(_args):
    alignment._FAST_OPTIONS["rel_iterations"] = 10_000
    alignment.align_words([("abcdefgh", "hgfedcba")] * 100, quickly=True)

cli.align.main = align
sys.exit(cli.main(sys.argv[1:]))
"""
_ALIGN = "align", "data"
_VECTORS = "vectors", "text", "--out", "text.vec", "--epochs", "100000000"


def find_child_commands(temp_directory):
    """Returns the command lines that name a path in `temp_directory`."""
    commands = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if os.fsencode(temp_directory) in (command := (process / "cmdline").read_bytes()):
                commands.append(command)
    return commands


def wait_until(condition, timeout):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize(
    ("arguments", "signal_number", "expected_status"),
    [
        (_ALIGN, signal.SIGINT, 130),
        (_ALIGN, signal.SIGTERM, 143),
        (_ALIGN, signal.SIGKILL, -9),
        (_VECTORS, signal.SIGTERM, 143),
        (_VECTORS, signal.SIGKILL, -9),
    ],
)
def test_signal_stops_children_and_removes_temporary_files(
    arguments, signal_number, expected_status, tmp_path
):
    temp_directory = tmp_path / "temp"
    temp_directory.mkdir()
    (tmp_path / "text").write_text("a b c d e f g h\n" * 100)

    def is_in_native_call():
        assert process.poll() is None
        if arguments == _ALIGN:
            return len(find_child_commands(temp_directory)) == 2  # the child and eflomal
        return any(temp_directory.glob("*/*.txt"))

    with subprocess.Popen(
        [sys.executable, "-c", _SCRIPT, *arguments],
        cwd=tmp_path,
        env={**os.environ, "TMPDIR": str(temp_directory)},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # ignored in shell jobs
    ) as process:
        try:
            wait_until(is_in_native_call, timeout=60)
            process.send_signal(signal_number)
            wait_until(
                lambda: not (find_child_commands(temp_directory) or any(temp_directory.iterdir())),
                timeout=2,
            )
            assert process.wait(timeout=10) == expected_status
        finally:
            process.kill()
