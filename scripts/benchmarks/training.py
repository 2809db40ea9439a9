"""Measures the throughput of a fairseq-train command from its log."""

import json
import re
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import mean

import torch
from benchmarks.timing import ON_GPU

from fairseq_umt import USER_DIR
from fairseq_umt.nn.config import PRESETS

TRAIN_COMMAND = [sys.executable, "-u", "-m", "fairseq_cli.train", "--user-dir", USER_DIR]
_LOG_INTERVAL = 5


@dataclass
class TrainingTiming:
    tokens_per_second: float
    records: list  # the log records of the timed updates
    startup_seconds: float  # until the first updates were logged
    peak_gigabytes: float  # of GPU memory if there is a GPU, else of host memory

    def compute_mean(self, key):
        return mean(float(record[key]) for record in self.records)


def add_timing_arguments(parser):
    parser.add_argument("--arch", choices=PRESETS, default="umt_big" if ON_GPU else "umt_tiny")
    parser.add_argument("--warm-up", type=float, default=20, help="seconds of untimed training")
    parser.add_argument("--seconds", type=float, default=40, help="seconds of timed training")


def time_training(command, args, temp_directory):
    """Times `command` at a learning rate of almost 0, so that the weights stay random."""
    flags = "--lr 1e-12 --max-update 1000000 --distributed-world-size 1 --disable-validation"
    flags += f" --no-save --log-format json --log-interval {_LOG_INTERVAL}"
    command = [*map(str, command), *flags.split(), "--save-dir", temp_directory]
    free_bytes = torch.cuda.mem_get_info()[0] if ON_GPU else None
    entries, output, launch_time = [], [], time.perf_counter()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, **pipes) as process:
        for line in process.stdout:
            output.append(line)
            if "train_inner" in line:
                entries.append((time.perf_counter(), json.loads(line[line.index("{") :])))
                if entries[-1][0] - entries[0][0] > args.warm_up + args.seconds:
                    peak_gigabytes = _measure_peak_gigabytes(process, free_bytes)
                    process.terminate()
                    break
        else:
            sys.exit("".join(output[-30:]))
    first_time, last_time = entries[0][0], entries[-1][0]
    (start_time, _), *timed = [entry for entry in entries if entry[0] >= first_time + args.warm_up]
    records = [record for _, record in timed]
    token_count = sum(float(record["wpb"]) * _LOG_INTERVAL for record in records)
    speed = token_count / (last_time - start_time)
    return TrainingTiming(speed, records, first_time - launch_time, peak_gigabytes)


def _measure_peak_gigabytes(process, initial_free_bytes):
    if ON_GPU:  # fairseq's gb_free omits the memory of CUDA graphs
        return (initial_free_bytes - torch.cuda.mem_get_info()[0]) / 2**30
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 2**20


def compare_training(commands, args, temp_directory):
    """Prints a row for each named command, and the last one's ratio to the fastest baseline."""
    print(f"{'':28}{'tokens/s':>10}{'tokens/update':>15}{'start-up s':>12}{'peak GB':>9}")
    timings = {}
    for name, command in commands.items():
        timings[name] = timing = time_training(command, args, temp_directory)
        print(
            f"{name:28}{timing.tokens_per_second:10,.0f}{timing.compute_mean('wpb'):15,.0f}"
            f"{timing.startup_seconds:12.1f}{timing.peak_gigabytes:9.2f}",
            flush=True,
        )
    *baseline_speeds, speed = (timing.tokens_per_second for timing in timings.values())
    print(f"ratio: {speed / max(baseline_speeds):.1f}x")
    return timings
