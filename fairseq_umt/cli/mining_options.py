"""The flags and inputs that `mine`, `score` and `adapt` have in common."""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from fairseq_umt.cli import corpus_options, options
from fairseq_umt.errors import InputError

if TYPE_CHECKING:
    from fairseq_umt.mining.config import MiningConfig
    from fairseq_umt.mining.corpus import MiningCorpus


def add_corpus_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds the two corpora, their format and their languages."""
    parser.add_argument("source", type=Path, metavar="SRC")
    parser.add_argument("target", type=Path, metavar="TGT")
    corpus_options.add_format_arguments(parser)
    options.add_language_pair_argument(parser)


def add_arguments(parser: argparse.ArgumentParser, with_translator: bool = False) -> None:
    """Adds the corpus, encoder and search flags, and optionally `--translator`."""
    add_corpus_arguments(parser)
    inputs = parser.add_mutually_exclusive_group(required=True)
    inputs.add_argument("--model", metavar="M", help="a checkpoint, model directory or hub name")
    inputs.add_argument(
        "--vectors", type=Path, nargs=2, metavar=("X.npy", "Y.npy"), help="or LASER's raw files"
    )
    if with_translator:
        inputs.add_argument(
            "--translator", metavar="M", help="score with this neural translation model"
        )
    parser.add_argument(
        "--dim",
        type=options.make_positive_parser(int),
        default=1024,
        help="vector dimension of raw files (1024)",
    )
    parser.add_argument("--raw-type", choices=["float32", "float16"], default="float32")
    options.add_encoder_arguments(parser, ["mean", "max"])
    parser.add_argument(
        "-k", type=options.make_positive_parser(int), default=4, help="neighbors, up to 128 (4)"
    )
    parser.add_argument("--margin", choices=["ratio", "distance", "absolute"], default="ratio")
    parser.add_argument(
        "--length-penalty",
        type=options.parse_weight,
        metavar="X",
        help="weight of the penalty for deviating from the median length ratio (0)",
    )
    parser.add_argument(
        "--memory",
        type=options.make_positive_parser(float),
        default=2,
        metavar="GB",
        help="memory limit of the search (2)",
    )
    parser.add_argument(
        "--approximate",
        type=options.make_positive_parser(int),
        nargs="?",
        const=32,
        metavar="PROBES",
        help="search a faiss index",
    )
    parser.add_argument(
        "--ids", action="store_true", help="write BUCC ids instead of the sentences"
    )
    options.add_overwrite_argument(parser)


def list_inputs(args: argparse.Namespace) -> list[Path | str | None]:
    """Returns the paths that the command reads."""
    return [args.source, args.target, args.model, *(args.vectors or [])]


def read_corpora(args: argparse.Namespace, split_paragraphs: bool = False) -> list["MiningCorpus"]:
    """Reads the source and target corpora; see `MiningCorpus.read`."""
    from fairseq_umt.mining.corpus import MiningCorpus

    files = corpus_options.resolve_corpus_files(args, [args.source, args.target], args.langs)
    corpora = [MiningCorpus.read(file, split_paragraphs) for file in files]
    for corpus in corpora:
        if args.ids and corpus.ids is None:
            raise InputError(f"{corpus.path}: has no ids for --ids; if it does, pass --format bucc")
    return corpora


def build_mining_config(args: argparse.Namespace) -> "MiningConfig":
    """Returns the config that the flags specify."""
    from fairseq_umt.mining.config import MiningConfig

    return MiningConfig(
        model=args.model,
        vectors=args.vectors or (),
        dim=args.dim,
        raw_type=args.raw_type,
        languages=args.langs,
        layer=args.layer,
        pooling=args.pooling,
        center=args.centre,
        whiten=args.whiten,
        k=args.k,
        margin=args.margin,
        length_penalty=args.length_penalty,
        coverage_penalty=args.coverage_penalty,
        memory=args.memory,
        approximate=args.approximate,
        cpu=args.cpu,
        precision=args.precision,
    )


def log_pair_count(pair_count: int) -> None:
    """Prints the number of written pairs to stderr."""
    print(f"{pair_count:,} pairs", file=sys.stderr)
