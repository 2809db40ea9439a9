"""fairseq-generate and translate against fairseq's native Transformer, with the same weights."""

import re
import sys
from functools import partial

from benchmarks.baseline import train_baseline_model
from benchmarks.text import add_pair_argument, format_file_pair, write_lines
from benchmarks.timing import ON_GPU, describe_device, get_program_path, time_command

from fairseq_umt import USER_DIR
from fairseq_umt.data.prepare import RawText
from fairseq_umt.nn.config import PRESETS
from fairseq_umt.text.corpus_reader import read_aligned

# On PyTorch 2.6 and later, fairseq cannot read its own checkpoints without this.
_BASELINE_SCRIPT = (
    "import argparse, torch; torch.serialization.add_safe_globals([argparse.Namespace]); "
    "from fairseq_cli.generate import cli_main; cli_main()"
)


def add_arguments(parser):
    add_pair_argument(parser, "--parallel")
    add_pair_argument(parser, "--test")
    parser.add_argument("--vocab-size", type=int, default=8000)
    parser.add_argument("--arch", choices=PRESETS, default="umt_base" if ON_GPU else "umt_tiny")
    parser.add_argument("--updates", type=int, default=500, help="enough to learn to emit EOS")
    parser.add_argument(
        "--peer-batches",
        type=int,
        nargs="+",
        default=[4096, 32_768] if ON_GPU else [1024, 4096],
        help="the baseline's --max-tokens values, of which the fastest counts",
    )


def main(args, temp_directory):
    source, target = args.parallel
    pairs = list(read_aligned([args.test[source], args.test[target]]))
    # The time for the eight `valid` sentences is taken as that of start-up and loading.
    texts = []
    for split, split_pairs in (("valid", pairs[:8]), ("test", pairs)):
        files = {language: temp_directory / f"{split}.{language}" for language in (source, target)}
        for path, lines in zip(files.values(), zip(*split_pairs, strict=True), strict=True):
            write_lines(path, lines)
        texts.append(RawText(split, files))
    baseline_data, checkpoint = train_baseline_model(args, temp_directory, args.updates, *texts)
    model, data = temp_directory / "model", temp_directory / "data"
    program = get_program_path("fairseq-umt")
    time_command(program, "import", checkpoint, "--out", model)
    splits = [f"--{text.split}={format_file_pair(text.files)}" for text in texts]
    time_command(program, "prepare", "--model", model, *splits, "--out", data)

    def run_generate(command, beam_size, split):
        flags = "-s", source, "-t", target, "--beam", beam_size, "--gen-subset", split
        result = time_command(*command, *flags)
        return result, re.findall(r"^D-\d+\t.*\t(.*)", result.stdout, re.MULTILINE)

    def run_translate(beam_size, split):
        command = program, "translate", model, "--from", source, "--to", target, "--beam", beam_size
        result = time_command(*command, stdin=temp_directory / f"{split}.{source}")
        return result, result.stdout.splitlines()

    flags = "--scoring sacrebleu --post-process sentencepiece --max-len-a 2 --max-len-b 10"
    flags += " --num-workers 0 --fp16" if ON_GPU else " --num-workers 0"
    baseline = [sys.executable, "-c", _BASELINE_SCRIPT, baseline_data, "--path", checkpoint]
    generate = [get_program_path("fairseq-generate"), data, "--user-dir", USER_DIR]
    runners = {
        f"fairseq, {size} tokens": partial(
            run_generate, [*baseline, *flags.split(), "--max-tokens", size]
        )
        for size in args.peer_batches
    }
    runners["fairseq-generate"] = partial(run_generate, [*generate, "--path", model / "model.pt"])
    runners["translate"] = run_translate
    print(f"{args.arch}, {len(pairs):,} sentences, {describe_device()}")
    _print_comparison(runners, baseline_count=len(args.peer_batches))


def _print_comparison(runners, baseline_count):
    print(f"{'':24} beam  sentences/s    words  loading s  host GB  ratio")
    loading_seconds = {name: runner(1, "valid")[0].seconds for name, runner in runners.items()}
    for beam_size in (1, 5):
        speeds = []
        for name, runner in runners.items():
            result, lines = runner(beam_size, "test")
            speeds.append(len(lines) / (result.seconds - loading_seconds[name]))
            word_count = sum(len(line.split()) for line in lines)
            row = f"{name:24}{beam_size:5}{speeds[-1]:13,.0f}{word_count:9,}"
            row += f"{loading_seconds[name]:11.1f}{result.peak_gigabytes:9.2f}"
            if len(speeds) > baseline_count:
                row += f"{speeds[-1] / max(speeds[:baseline_count]):6.1f}x"
            print(row, flush=True)
