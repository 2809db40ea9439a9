"""unsupervised_translation against fairseq's online_backtranslation, then the noise alone."""

import shutil
from statistics import mean

from benchmarks.baseline import BASELINE_TRAIN_COMMAND, build_dimension_flags
from benchmarks.noise import compare_noise
from benchmarks.text import add_text_arguments, prepare_monolingual_data
from benchmarks.timing import ON_GPU, describe_device
from benchmarks.training import TRAIN_COMMAND, add_timing_arguments, compare_training


def add_arguments(parser):
    add_text_arguments(parser)
    add_timing_arguments(parser)
    parser.add_argument("--max-tokens", type=int, default=2400 if ON_GPU else 512)


def main(args, temp_directory):
    data = prepare_monolingual_data(args, temp_directory, 60_000 if ON_GPU else 4000)
    print(f"{args.arch}, --max-tokens {args.max_tokens}, {describe_device()}")
    commands = {
        "online_backtranslation": _build_baseline_command(data, args),
        # The baseline's length limit also counts its language token.
        "unsupervised_translation": [*build_command(data, args), "--bt-max-len-b", 5 + 1.3],
    }
    for name, timing in compare_training(commands, args, temp_directory).items():
        generated = mean(float(log["bt_length"]) * float(log["bsz"]) for log in timing.records)
        print(f"{name}: generated / real length {generated / timing.compute_mean('wpb'):.2f}")
    compare_noise(data)


def build_command(data, args):
    """Returns the command that trains on as much denoising as back-translation."""
    flags = f"--task unsupervised_translation --arch {args.arch} --max-tokens {args.max_tokens}"
    return [*TRAIN_COMMAND, data.path, *flags.split(), "--denoising-weight", 1]


def _build_baseline_command(data, args):
    for language in data.languages:
        (data.path / language).mkdir()
        for suffix in ("bin", "idx"):
            binary = data.path / f"train.{language}.{suffix}"
            shutil.copy(binary, data.path / language / f"train.{suffix}")
    flags = f"""
        --task online_backtranslation --mono-langs {",".join(data.languages)}
        --valid-lang-pairs {"-".join(data.languages)} --arch transformer --share-all-embeddings
        --encoder-normalize-before --decoder-normalize-before --required-batch-size-multiple 1
        --criterion label_smoothed_cross_entropy --label-smoothing 0.1
        --max-tokens {args.max_tokens}"""
    dimensions = build_dimension_flags(args.arch, "encoder", "decoder")
    return [*BASELINE_TRAIN_COMMAND, data.path, *flags.split(), *dimensions]
