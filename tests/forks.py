"""Runs an installed script in a process that has imported the slow libraries already.

It imports neither fairseq nor the plugin, so that a script imports them in the usual order.
"""

import multiprocessing
import os
import resource
import runpy
import sys
import tempfile
from pathlib import Path

_FORK_CONTEXT = multiprocessing.get_context("forkserver")
_FORK_CONTEXT.set_forkserver_preload(["torch._dynamo", "sklearn.metrics.pairwise"])


def run_script(argv, stdin, timeout, preexec_fn=None):
    """Returns the exit status, stdout and stderr."""
    with tempfile.TemporaryDirectory() as temp_directory:
        streams = [Path(temp_directory, name) for name in ("in", "out", "errors")]
        streams[0].write_bytes(stdin)
        process = _FORK_CONTEXT.Process(target=_run_as_main, args=(argv, streams, preexec_fn))
        process.start()
        try:
            process.join(timeout)
            if process.is_alive():
                raise TimeoutError(f"{argv} took more than {timeout} seconds")
        finally:
            process.kill()
            process.join()
        return process.exitcode, *(path.read_bytes() for path in streams[1:])


def _run_as_main(argv, streams, preexec_fn):
    for descriptor, path in enumerate(streams):
        os.dup2(os.open(path, os.O_RDWR | os.O_CREAT), descriptor)
    sys.argv, sys.stdin = argv, os.fdopen(0)
    if preexec_fn:
        preexec_fn()
    try:
        runpy.run_path(argv[0], run_name="__main__")
    except Exception:
        sys.excepthook(*sys.exc_info())  # as the interpreter would
        sys.exit(1)


def limit_file_size(max_bytes=8000):
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, resource.RLIM_INFINITY))
