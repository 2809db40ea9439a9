"""Write a sentence vector for each line of a text."""

import argparse
from pathlib import Path

from fairseq_umt.cli import corpus_options, options
from fairseq_umt.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("text", type=Path, metavar="TEXT")
    parser.add_argument("--out", type=Path, required=True, metavar="X.npy")
    parser.add_argument("--lang", help="the text's language, for a model with language embeddings")
    parser.add_argument(
        "--model",
        required=True,
        metavar="M",
        help="a checkpoint, model directory, hub name or .vec file",
    )
    options.add_encoder_arguments(parser, ["mean", "max", "idf"])
    corpus_options.add_format_arguments(parser)
    options.add_overwrite_argument(parser)


def main(args: argparse.Namespace) -> None:
    from fairseq_umt.embeddings.sentence.files import write_sentence_vectors
    from fairseq_umt.embeddings.sentence.loading import load_embedder
    from fairseq_umt.storage.shards import open_shard_store
    from fairseq_umt.text.corpus_reader import read_texts

    with open_shard_store([args.out], [args.text, args.model], args.overwrite) as shards:
        (file,) = corpus_options.resolve_corpus_files(args, [args.text], [args.lang])
        lines = read_texts(file)
        if (args.pooling == "idf" or shards.world_size > 1) and not args.text.is_file():
            raise InputError(
                f"{args.text}: must be a regular file, since idf pooling and each rank reread it"
            )
        embedder = load_embedder(
            args.model,
            layer=args.layer,
            pooling=args.pooling,
            documents=read_texts(file) if args.pooling == "idf" else (),
            cpu=args.cpu,
            precision=args.precision,
        )
        write_sentence_vectors(
            embedder, lines, args.out, shards, args.lang, args.centre, bool(args.whiten), args.text
        )
