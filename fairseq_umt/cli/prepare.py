"""Convert raw text into a data directory for fairseq-train."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from fairseq_umt.cli.options import add_text_arguments, collect_raw_texts, make_positive_parser
from fairseq_umt.errors import InputError

if TYPE_CHECKING:
    from fairseq_umt.data.prepare import UnidirectionalVocabularies
    from fairseq_umt.data.vocabulary import Vocabulary
    from fairseq_umt.data.vocabulary_learning import VocabularyConfig


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds the flags of `prepare`."""
    add_text_arguments(parser, "synthetic")
    parser.add_argument("--out", type=Path, required=True, metavar="DATA", help="a new directory")
    vocabulary_flags = parser.add_mutually_exclusive_group()
    vocabulary_flags.add_argument(
        "--model",
        help="use the vocabulary of this data directory, checkpoint, model directory or hub name",
    )
    vocabulary_flags.add_argument(
        "--parent",
        metavar="MODEL",
        help="a translator whose vocabulary one side keeps; --parallel names the source first",
    )
    parser.add_argument(
        "--algorithm",
        choices=["bpe", "unigram"],
        help="subword algorithm (default: unigram with --parent, else bpe)",
    )
    parser.add_argument(
        "--max-length",
        type=make_positive_parser(int),
        default=200,
        metavar="N",
        help="max tokens in a training line (200)",
    )


def main(args: argparse.Namespace) -> None:
    """Writes the data directory, and prints the line counts and vocabulary sizes."""
    from fairseq_umt.data.cleaning import format_line_counts
    from fairseq_umt.data.prepare import prepare_dataset
    from fairseq_umt.storage.atomic import reserve_output_directory

    texts = collect_raw_texts(args)
    if not texts:
        raise InputError("no input text; give flags such as --mono en=FILE --mono de=FILE")
    with reserve_output_directory(args.out):
        data, report = prepare_dataset(texts, args.out, args.max_length, _select_vocabulary(args))
    for key, lines in report.items():
        print(f"{key}: {format_line_counts(lines)}")
    sizes = f"{len(data.vocabulary):,} subwords"
    if data.unidirectional:
        source, target = data.unidirectional.direction
        sizes = f"from {source} in {len(data.source_vocabulary):,} subwords to {target} in {sizes}"
    print(f"{args.out}: {sizes}")


def _select_vocabulary(
    args: argparse.Namespace,
) -> "Vocabulary | VocabularyConfig | UnidirectionalVocabularies":
    from fairseq_umt.data.dataset import MANIFEST_FILE, PreparedDataset
    from fairseq_umt.data.fairseq_binaries import find_fairseq_binaries
    from fairseq_umt.data.prepare import UnidirectionalVocabularies
    from fairseq_umt.data.vocabulary_learning import VocabularyConfig

    if args.parent:
        return _select_child_vocabularies(args)
    if not args.model:
        return VocabularyConfig(args.vocab_size, args.algorithm or "bpe")
    if args.vocab_size or args.algorithm:
        raise InputError(
            "--vocab-size and --algorithm cannot be combined with --model's vocabulary"
        )
    if (Path(args.model) / MANIFEST_FILE).is_file() or find_fairseq_binaries(Path(args.model)):
        data = PreparedDataset.open(Path(args.model))
        unidirectional = data.unidirectional
        return (
            UnidirectionalVocabularies(
                unidirectional.direction, unidirectional.source_vocabulary, data.vocabulary
            )
            if unidirectional
            else data.vocabulary
        )
    from fairseq_umt.checkpoints.loading import open_model

    model = open_model(args.model).metadata
    if model.separate_source_vocabulary and model.directions:
        return UnidirectionalVocabularies(
            model.directions[0], model.separate_source_vocabulary, model.vocabulary
        )
    return model.vocabulary


def _select_child_vocabularies(args: argparse.Namespace) -> "UnidirectionalVocabularies":
    from fairseq_umt.checkpoints.loading import open_model
    from fairseq_umt.training.transfer.parent import ParentModel

    if not args.parallel:
        raise InputError(
            "--parent needs --parallel pairs; without pairs, pass it instead to "
            "`fairseq-train --task unsupervised_translation`"
        )
    source, target = args.parallel[0]
    parent = ParentModel(open_model(args.parent))
    return parent.select_vocabularies(
        (source, target), args.vocab_size, args.algorithm or "unigram"
    )
