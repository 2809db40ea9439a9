"""Import an XLM-R, BERT, XLM, Marian or fairseq model and its tokenizers."""

import argparse
from itertools import chain
from pathlib import Path

from fairseq_umt.cli import corpus_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "name",
        metavar="NAME",
        help="a hub name, such as FacebookAI/xlm-roberta-base, a directory or a checkpoint",
    )
    parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="a new output directory"
    )
    parser.add_argument(
        "--trim",
        type=Path,
        nargs="+",
        action="extend",
        metavar="TEXT",
        help="keep only the subwords that these files use",
    )
    parser.add_argument(
        "--langs",
        nargs=2,
        metavar=("SRC", "TGT"),
        help="rename the two languages of a unidirectional translator",
    )
    corpus_options.add_format_arguments(parser)


def main(args: argparse.Namespace) -> None:
    from fairseq_umt.checkpoints.converters.encoder_decoder import assign_direction
    from fairseq_umt.checkpoints.loading import open_model
    from fairseq_umt.checkpoints.trimming import trim_vocabulary
    from fairseq_umt.storage.atomic import reserve_output_directory
    from fairseq_umt.text.corpus_reader import read_texts

    files = corpus_options.resolve_corpus_files(args, args.trim or [])
    with reserve_output_directory(args.out):
        model = open_model(args.name)
        if args.trim:
            model = trim_vocabulary(model, chain.from_iterable(map(read_texts, files)))
        if args.langs:
            model = assign_direction(model, (args.langs[0], args.langs[1]))
        model.save(args.out)
    config = model.metadata.config
    print(
        f"{args.out}: {config.encoder_layers} layers of dimension {config.embed_dim}, "
        f"{config.vocab_size:,} subwords"
    )
