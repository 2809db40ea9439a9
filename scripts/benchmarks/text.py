"""The text that a benchmark runs on."""

from fairseq_umt.cli.options import parse_language_file, parse_language_file_pair
from fairseq_umt.data.prepare import RawText, prepare_dataset
from fairseq_umt.data.vocabulary_learning import VocabularyConfig
from fairseq_umt.pipelines.demo.grammar import LANGUAGES
from fairseq_umt.pipelines.demo.run import write_corpora

MAX_LENGTH = 100


def add_text_arguments(parser):
    parser.add_argument(
        "--mono",
        type=parse_language_file,
        action="append",
        metavar="LANG=FILE",
        help="text of two languages (default: the demo's, which is unrealistically short)",
    )
    parser.add_argument("--vocab-size", type=int)


def add_pair_argument(parser, flag):
    parser.add_argument(
        flag,
        type=parse_language_file_pair,
        required=True,
        metavar="LANG=FILE,LANG=FILE",
        help="aligned files, the source first",
    )


def format_file_pair(files):
    return ",".join(f"{language}={path}" for language, path in files.items())


def write_lines(path, lines):
    path.write_bytes("".join(f"{line}\n" for line in lines).encode())


def prepare_monolingual_data(args, temp_directory, default_vocab_size):
    """Returns the prepared dataset of `args.mono`, or else of generated text."""
    if not args.mono:
        write_corpora(temp_directory / "text", train_size=50_000, test_size=0)
        args.mono = [{name: temp_directory / "text" / f"mono.{name}"} for name in LANGUAGES]
    texts = [RawText("train", files) for files in args.mono]
    vocabulary = VocabularyConfig(args.vocab_size or default_vocab_size)
    data, _ = prepare_dataset(texts, temp_directory / "data", MAX_LENGTH, vocabulary)
    print(f"text: {' '.join(map(format_file_pair, args.mono))}; {len(data.vocabulary):,} subwords")
    return data
