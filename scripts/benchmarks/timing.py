"""Measures the time and memory of functions and of whole commands."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import torch

ON_GPU = torch.cuda.is_available()

# Runs in a small process, because a child's peak memory starts at its parent's size.
_MEASURE_SCRIPT = """
import resource, subprocess, sys, time
start_time = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
peak_kilobytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print("", time.perf_counter() - start_time, peak_kilobytes, file=sys.stderr)
"""


class CommandResult(NamedTuple):
    seconds: float
    peak_gigabytes: float  # of host memory
    stdout: str


def describe_device():
    """Returns the name of the GPU, or else the CPU's vector extensions and thread count."""
    if ON_GPU:
        return torch.cuda.get_device_name()
    return f"{torch.backends.cpu.get_cpu_capability()} CPU, {torch.get_num_threads()} threads"


def time_function(function):
    """Returns the seconds that one call of `function` takes."""
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time


def time_command(*arguments, stdin=os.devnull):
    """Runs a command with the file `stdin` as its input, and exits if it fails."""
    with open(stdin, "rb") as input_file:
        command = [sys.executable, "-c", _MEASURE_SCRIPT, *map(str, arguments)]
        process = subprocess.run(command, stdin=input_file, capture_output=True, text=True)
    if process.returncode:
        sys.exit(process.stdout[-2000:] + process.stderr[-2000:])
    seconds, kilobytes = map(float, process.stderr.split()[-2:])
    return CommandResult(seconds, kilobytes / 2**20, process.stdout)


def get_program_path(name):
    """Returns the path of a console script in this Python environment, or else on PATH."""
    return shutil.which(name, path=Path(sys.executable).parent) or name
