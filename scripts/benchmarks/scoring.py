"""The cost of scoring back-translations with the model's own encoder."""

from statistics import median

from benchmarks import unmt
from benchmarks.text import prepare_monolingual_data
from benchmarks.timing import ON_GPU, describe_device
from benchmarks.training import time_training


def add_arguments(parser):
    unmt.add_arguments(parser)
    parser.add_argument("--rounds", type=int, default=5, help="repetitions of each measurement")


def main(args, temp_directory):
    data = prepare_monolingual_data(args, temp_directory, 60_000 if ON_GPU else 4000)
    print(f"{args.arch}, {describe_device()}")
    speeds_by_scorer = {scorer: [] for scorer in ("none", "cosine", "margin")}
    for _ in range(args.rounds):
        for scorer, speeds in speeds_by_scorer.items():
            command = [*unmt.build_command(data, args), "--bt-score", scorer]
            speeds.append(time_training(command, args, temp_directory).tokens_per_second)
    for scorer, speeds in speeds_by_scorer.items():
        cost = 1 - median(speeds) / median(speeds_by_scorer["none"])
        speed_range = f"{min(speeds):,.0f} to {max(speeds):,.0f}"
        print(f"{scorer:8}{median(speeds):10,.0f} tokens/s ({speed_range}), {cost:.1%} less")
