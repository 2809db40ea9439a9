"""Compares the learning curves of the kernels, bf16 and CUDA graphs with plain PyTorch in fp32."""

import json
import sys
from pathlib import Path

from benchmarks.timing import describe_device, time_command
from benchmarks.training import TRAIN_COMMAND

from fairseq_umt import USER_DIR

_REFERENCE_SCRIPT = """
from fairseq_cli.train import cli_main
from fairseq_umt.ops import native
with native.use_references():
    cli_main()
"""


def add_arguments(parser):
    parser.add_argument("data", type=Path, help="a data directory with synthetic and --valid pairs")
    parser.add_argument("--pretrained", type=Path, required=True, help="the initial translator")
    parser.add_argument("--updates", type=int, default=300)


def main(args, temp_directory):
    flags = f"""
        --task unsupervised_translation --arch umt --max-tokens 384 --synthetic-updates 0
        --synthetic-weight 1 --max-update {args.updates} --decay-updates {args.updates}
        --warmup-updates 30 --log-format json --log-interval {args.updates // 5} --no-save
        --validate-interval 1000000 --save-interval 1000000"""
    paths = args.data, "--pretrained", args.pretrained, "--save-dir", temp_directory
    reference_command = [sys.executable, "-c", _REFERENCE_SCRIPT, "--user-dir", USER_DIR]
    commands = {
        "references": [*reference_command, "--precision", "fp32"],
        "kernels": TRAIN_COMMAND,
        "kernels, seed 2": [*TRAIN_COMMAND, "--seed", 2],
    }
    print(f"{describe_device()}\n{'':20}{'seconds':>8}{'BLEU':>7}  loss in each fifth")
    for name, command in commands.items():
        result = time_command(*command, *paths, *flags.split())
        losses = " ".join(record["loss"] for record in _parse_records(result.stdout, "train_inner"))
        (validation,) = _parse_records(result.stdout, "valid")
        print(f"{name:20}{result.seconds:8.0f}{validation['valid_bleu']:>7}  {losses}", flush=True)


def _parse_records(output, tag):
    messages = (line.partition(f"| {tag} | ")[2] for line in output.splitlines())
    return [json.loads(message) for message in messages if message.startswith("{")]
