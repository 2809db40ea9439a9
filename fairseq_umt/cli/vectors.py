"""Train fastText word vectors, or distill them from a contextual encoder."""

import argparse
from pathlib import Path

from fairseq_umt.cli import corpus_options, options
from fairseq_umt.errors import InputError

_POSITIVE_INT = options.make_positive_parser(int)
# Each flag's destination, type and help.
_SKIP_GRAM_FLAGS = {
    "--dim": ("dimensions", _POSITIVE_INT, "dimensions (64, or 128 from 4 million words up)"),
    "--epochs": ("epochs", _POSITIVE_INT, "passes over the text (2 to 25, by its size)"),
    "--window": ("window", _POSITIVE_INT, "words on each side (5)"),
    "--negatives": ("negatives", _POSITIVE_INT, "negative samples per context word (5)"),
    "--subsampling": (
        "subsampling",
        options.make_positive_parser(float),
        "the frequency above which words are subsampled (1e-3)",
    ),
    "--min-ngram": ("min_ngram", _POSITIVE_INT, "minimum length of a character n-gram (4)"),
    "--max-ngram": ("max_ngram", options.parse_count, "maximum length, or 0 for no n-grams (5)"),
    "--phrases": (
        "phrases",
        _POSITIVE_INT,
        "maximum number of bigrams; adds half as many trigrams",
    ),
}
_DISTILLATION_FLAGS = {
    "--words": ("max_words", _POSITIVE_INT, "maximum vocabulary size (50,000)"),
    "--contexts": ("max_contexts", _POSITIVE_INT, "sentences per word (16)"),
    "--senses": ("senses", _POSITIVE_INT, "clusters of each word's contexts (1)"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("text", type=Path, metavar="TEXT")
    parser.add_argument("--out", type=Path, required=True, metavar="X.vec")
    parser.add_argument(
        "--min-count",
        type=options.make_positive_parser(int),
        metavar="N",
        help="minimum word count (3)",
    )
    corpus_options.add_format_arguments(parser)
    options.add_overwrite_argument(parser)
    skip_gram, distillation = map(parser.add_argument_group, ("skip-gram", "distillation"))
    distillation.add_argument(
        "--model", metavar="M", help="a checkpoint, model directory or hub name"
    )
    distillation.add_argument(
        "--layer", type=int, metavar="N", help="encoder layer (at two thirds of the depth)"
    )
    distillation.add_argument(
        "--lang", help="the text's language, for a model with language embeddings"
    )
    distillation.add_argument(
        "--weight-contexts", action="store_true", help="give typical contexts more weight"
    )
    for group, flags in ((skip_gram, _SKIP_GRAM_FLAGS), (distillation, _DISTILLATION_FLAGS)):
        for flag, (name, parse, help) in flags.items():
            group.add_argument(flag, dest=name, type=parse, metavar="N", help=help)
    options.add_hardware_arguments(parser)


def main(args: argparse.Namespace) -> None:
    from fairseq_umt.storage.atomic import reserve_output_files

    with reserve_output_files([args.out], [args.text, args.model], args.overwrite):
        _create_vectors(args)


def _create_vectors(args: argparse.Namespace) -> None:
    from fairseq_umt.data.vocabulary_learning import is_unsegmented
    from fairseq_umt.embeddings.word.files import write_word_vectors
    from fairseq_umt.storage.atomic import atomic_write
    from fairseq_umt.text.corpus_reader import read_sentences
    from fairseq_umt.text.word_splitting import select_word_splitters
    from fairseq_umt.text.words import TokenizedText

    valid_flags, invalid_flags = (
        (_DISTILLATION_FLAGS, _SKIP_GRAM_FLAGS)
        if args.model
        else (_SKIP_GRAM_FLAGS, _DISTILLATION_FLAGS)
    )
    for flag, (name, *_) in invalid_flags.items():
        if getattr(args, name) is not None:
            raise InputError(f"{flag} {'cannot go with' if args.model else 'needs'} --model")
    settings = options.get_provided_flags(
        args, "min_count", *(name for name, *_ in valid_flags.values())
    )
    (file,) = corpus_options.resolve_corpus_files(args, [args.text], [args.lang])
    lines = list(read_sentences(file))
    unsegmented = ["text"] if is_unsegmented(lines) else []
    text = TokenizedText(lines, select_word_splitters({"text": lines}, unsegmented)["text"])
    if args.model:
        from fairseq_umt.checkpoints.loading import open_model
        from fairseq_umt.embeddings.sentence.distillation import (
            DistillationConfig,
            distill_word_vectors,
        )
        from fairseq_umt.embeddings.sentence.encoder import SentenceEncoder
        from fairseq_umt.embeddings.sentence.pooling import select_layer

        model, layer = open_model(args.model), args.layer
        if model.metadata.sentence_head:  # its last layer is trained for sentence vectors only
            layer = select_layer(model.metadata.config, layer)
        encoder = SentenceEncoder(model, layer, "mean", args.cpu, args.precision)
        words, vectors = distill_word_vectors(
            encoder,
            text,
            args.lang,
            DistillationConfig(weight_contexts=args.weight_contexts, **settings),
        )
    else:
        from fairseq_umt.embeddings.word.skipgram import SkipgramConfig, train_vectors

        (space,) = train_vectors([text], SkipgramConfig(**settings))
        words, vectors = space.words, space.vectors
    with atomic_write(args.out) as path:
        write_word_vectors(path, words, vectors)
    print(f"{args.out}: {len(words):,} vectors of {vectors.shape[1]} dimensions")
