"""Commands that train fairseq's native Transformer, as a baseline."""

import shutil
import sys
from pathlib import Path

from benchmarks.text import MAX_LENGTH
from benchmarks.timing import ON_GPU, time_command

from fairseq_umt.data.prepare import RawText, prepare_dataset
from fairseq_umt.data.vocabulary_learning import VocabularyConfig
from fairseq_umt.nn.config import PRESETS

# fairseq's fastest settings: fp16 on a GPU, and loader workers only where cores are free.
_DEVICE_FLAGS = "--fp16 --fp16-init-scale 4 --num-workers 4" if ON_GPU else "--num-workers 0"
BASELINE_TRAIN_COMMAND = [
    *(sys.executable, "-u", Path(__file__).with_name("baseline_train.py")),
    *f"--optimizer adam --clip-norm 1 {_DEVICE_FLAGS}".split(),
]


def build_dimension_flags(arch, *stacks):
    """Returns the dimensions of the preset `arch` as fairseq's flags for the given stacks."""
    num_layers, embed_dim, num_heads = PRESETS[arch]
    sizes = {
        "layers": num_layers,
        "embed-dim": embed_dim,
        "ffn-embed-dim": 4 * embed_dim,
        "attention-heads": num_heads,
    }
    return [f"--{stack}-{name}={size}" for stack in stacks for name, size in sizes.items()]


def build_translation_command(directory, source, target, arch):
    """Returns a `translation` command, after copying the dictionaries to fairseq's file names."""
    source_directory = directory / "source" if (directory / "source").exists() else directory
    shutil.copy(source_directory / "dict.txt", directory / f"dict.{source}.txt")
    shutil.copy(directory / "dict.txt", directory / f"dict.{target}.txt")
    flags = f"-s {source} -t {target} --arch transformer --share-decoder-input-output-embed"
    flags += " --criterion label_smoothed_cross_entropy --label-smoothing 0.1"
    dimensions = build_dimension_flags(arch, "encoder", "decoder")
    return [*BASELINE_TRAIN_COMMAND, directory, *flags.split(), *dimensions]


def train_baseline_model(args, temp_directory, update_count, *extra_texts):
    """Trains on `args.parallel`, and returns the data directory and the checkpoint."""
    texts, directory = [RawText("train", args.parallel), *extra_texts], temp_directory / "baseline"
    prepare_dataset(texts, directory, MAX_LENGTH, VocabularyConfig(args.vocab_size))
    flags = f"--max-tokens 1024 --max-update {update_count} --lr 7e-4 --dropout 0"
    flags += " --disable-validation --no-epoch-checkpoints --distributed-world-size 1"
    command = build_translation_command(directory, *args.parallel, args.arch)
    time_command(*command, *flags.split(), "--save-dir", directory)
    return directory, directory / "checkpoint_last.pt"
