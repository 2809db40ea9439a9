"""aligned_transfer against fairseq's translation task and Hugging Face's trainer on Marian."""

import sys
from pathlib import Path

from benchmarks.baseline import build_translation_command, train_baseline_model
from benchmarks.text import MAX_LENGTH, add_pair_argument, format_file_pair
from benchmarks.timing import ON_GPU, describe_device, get_program_path, time_command
from benchmarks.training import TRAIN_COMMAND, add_timing_arguments, compare_training


def add_arguments(parser):
    add_pair_argument(parser, "--parallel")
    add_timing_arguments(parser)
    parser.set_defaults(arch="umt_base" if ON_GPU else "umt_tiny")
    parser.add_argument("--vocab-size", type=int, default=8000)
    parser.add_argument("--max-tokens", type=int, default=4096 if ON_GPU else 2048)


def main(args, temp_directory):
    _, parent = train_baseline_model(args, temp_directory, update_count=1)
    data, pair = temp_directory / "child", format_file_pair(args.parallel)
    flags = "--parallel", pair, "--parent", parent, "--max-length", MAX_LENGTH, "--out", data
    time_command(get_program_path("fairseq-umt"), "prepare", *flags)
    marian_script = Path(__file__).with_name("baseline_marian.py")
    # Subword alignments change the initial weights and not the speed, so they are omitted.
    flags = "--task", "aligned_transfer", "--arch", "umt", "--embedding-start", "identical"
    commands = {
        "translation": build_translation_command(data, *args.parallel, args.arch),
        "Seq2SeqTrainer": [sys.executable, "-u", marian_script, data, args.arch],
        "aligned_transfer": [*TRAIN_COMMAND, data, *flags, "--parent", parent],
    }
    for command in commands.values():
        command += ["--max-tokens", args.max_tokens]
    print(f"{args.arch}, --max-tokens {args.max_tokens}, {describe_device()}")
    compare_training(commands, args, temp_directory)
