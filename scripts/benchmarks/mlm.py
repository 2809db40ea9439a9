"""xlm_pretrain against fairseq's masked_lm."""

from benchmarks.baseline import BASELINE_TRAIN_COMMAND, build_dimension_flags
from benchmarks.text import add_text_arguments, prepare_monolingual_data
from benchmarks.timing import ON_GPU, describe_device
from benchmarks.training import TRAIN_COMMAND, add_timing_arguments, compare_training

from fairseq_umt.data.corpus import CorpusWriter


def add_arguments(parser):
    add_text_arguments(parser)
    add_timing_arguments(parser)
    parser.add_argument(
        "--rows", type=int, default=32 if ON_GPU else 16, help="windows of 256 tokens in a batch"
    )


def main(args, temp_directory):
    data = prepare_monolingual_data(args, temp_directory, 60_000 if ON_GPU else 4000)
    tokens_per_language = 256 * args.rows // len(data.languages)
    flags = f"--task xlm_pretrain --arch {args.arch} --max-tokens {tokens_per_language}"
    commands = {
        "masked_lm": _build_baseline_command(data, args, temp_directory),
        "xlm_pretrain": [*TRAIN_COMMAND, data.path, *flags.split()],
    }
    print(f"{args.arch} encoder, {args.rows} x 256 tokens, {describe_device()}")
    compare_training(commands, args, temp_directory)


def _build_baseline_command(data, args, directory):
    """masked_lm takes one corpus, and adds the mask token to the dictionary itself."""
    entries = (data.path / "dict.txt").read_bytes().splitlines(keepends=True)
    (directory / "dict.txt").write_bytes(b"".join(entries[:-1]))
    writer = CorpusWriter(directory / "train", len(data.vocabulary))
    for corpus in map(data.open_corpus, data.find_corpora("train", 1)):
        writer.add(list(corpus.iter_sentences(range(len(corpus)))))
    writer.finish()
    flags = f"""
        --task masked_lm --criterion masked_lm --arch roberta --activation-fn relu
        --attention-dropout 0 --sample-break-mode none --tokens-per-sample 256
        --batch-size {args.rows}"""
    dimensions = build_dimension_flags(args.arch, "encoder")
    return [*BASELINE_TRAIN_COMMAND, directory, *flags.split(), *dimensions]
