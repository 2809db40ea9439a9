"""Runs the real commands and parses their output."""

import json
import subprocess
import sys
import time
from pathlib import Path

import torch
from forks import run_script

from fairseq_umt import USER_DIR

SMALL_MODEL = ["--arch", "umt", "--layers", 1, "--width", 64, "--heads", 2]


def _build_argv(program, arguments):
    return [str(word) for word in (Path(sys.executable).with_name(program), *arguments)]


def start_command(program, *arguments, **options):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen(_build_argv(program, arguments), **pipes, **options)


def run_command(program, *arguments, stdin=b"", fails=False, **options):
    """Returns the command's stdout or, if `fails` is set, its error line."""
    argv = _build_argv(program, arguments)
    if program.startswith("fairseq-") and not options.keys() & {"cwd", "env"}:
        status, stdout, stderr = run_script(argv, stdin, timeout=400, **options)
    else:
        process = subprocess.run(argv, input=stdin, capture_output=True, timeout=400, **options)
        status, stdout, stderr = process.returncode, process.stdout, process.stderr
    stdout, stderr = stdout.decode(), stderr.decode()
    assert bool(status) == fails, stdout[-3000:] + stderr[-3000:]
    if fails:
        assert "Traceback" not in stderr, stderr
        return stderr.splitlines()[-1]
    return stdout


def run_fairseq(command, data, *arguments, task="unsupervised_translation", **options):
    common = data, "--user-dir", USER_DIR, "--task", task, "--cpu"
    return run_command(f"fairseq-{command}", *common, *arguments, **options)


def run_training(data, save_directory, *arguments, model=SMALL_MODEL, **options):
    common = (
        "--save-dir",
        save_directory,
        "--max-tokens",
        400,
        "--log-format",
        "json",
        "--log-interval",
        1,
    )
    return run_fairseq("train", data, *model, *common, *arguments, **options)


def build_task(data, *arguments):
    """Returns the task and the model that fairseq-train would build, in this process."""
    from fairseq import options, tasks
    from fairseq.dataclass.utils import convert_namespace_to_omegaconf

    import fairseq_umt.plugin  # noqa: F401

    argv = data, "--task", "unsupervised_translation", *SMALL_MODEL, "--cpu", *arguments
    parsed = options.parse_args_and_arch(options.get_training_parser(), [*map(str, argv)])
    task = tasks.setup_task(convert_namespace_to_omegaconf(parsed).task)
    return task, task.build_model(task.root.model)


def parse_log_records(output, tag):
    """Returns the JSON log records of `tag`, with float values and without key prefixes."""
    entries = [
        json.loads(line[line.index("{") :])
        for line in output.splitlines()
        if f"| {tag} | {{" in line
    ]
    return [
        {key.removeprefix(f"{tag}_"): float(value) for key, value in entry.items()}
        for entry in entries
    ]


def parse_generate_output(output, line_type):
    """Returns the text of fairseq-generate's lines of one type, such as D, in input order."""
    rows = [line.split("\t") for line in output.split("\n") if line.startswith(f"{line_type}-")]
    return [row[-1] for row in sorted(rows, key=lambda row: int(row[0][2:]))]


def load_flat_weights(checkpoint):
    return torch.cat([tensor.flatten() for tensor in torch.load(checkpoint)["model"].values()])


def build_mono_flags(text):
    return ["--mono", f"avo={text / 'mono.avo'}", "--mono", f"ulmi={text / 'mono.ulmi'}"]


def format_file_pair(text, name):
    return f"avo={text / f'{name}.avo'},ulmi={text / f'{name}.ulmi'}"


def kill_once_written(path, *command):
    process = start_command(*command)
    while not path.exists():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.05)
    process.kill()
    process.communicate()
