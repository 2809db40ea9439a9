"""Score each pair of an existing bitext, by its margin or with a translator."""

import argparse
from collections.abc import Iterable
from pathlib import Path

from fairseq_umt.cli import mining_options
from fairseq_umt.errors import InputError

_MARGIN_FLAGS = "--layer --pooling --centre --whiten -k --margin --length-penalty --approximate"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    mining_options.add_arguments(parser, with_translator=True)
    parser.set_defaults(coverage_penalty=0)
    parser.add_argument(
        "--out",
        type=Path,
        required=True,
        metavar="PAIRS.tsv",
        help="score, source and target for each line",
    )


def main(args: argparse.Namespace) -> None:
    from fairseq_umt.generation.pair_scoring import score_with_translator
    from fairseq_umt.mining.corpus import ScoredPair, write_pairs
    from fairseq_umt.mining.miner import score_pairs
    from fairseq_umt.storage.shards import open_shard_store

    config = mining_options.build_mining_config(args)
    if args.translator:
        _validate_translator_flags(args)
    inputs = [*mining_options.list_inputs(args), args.translator]
    with open_shard_store([args.out], inputs, args.overwrite) as shards:
        corpora = mining_options.read_corpora(args)
        line_count = min(len(corpus.sentences) for corpus in corpora)
        if max(corpus.line_count for corpus in corpora) > line_count:
            counts = " and ".join(f"{len(corpus.sentences):,}" for corpus in corpora)
            raise InputError(f"{args.source} and {args.target} differ in length: {counts} lines")
        pairs: Iterable[ScoredPair]
        if args.translator:
            rows = list(zip(corpora[0].sentences, corpora[1].sentences, strict=False))
            scores = score_with_translator(
                args.translator, rows, tuple(args.langs), shards, args.cpu, args.precision
            )
            pairs = (ScoredPair(score, row, row) for row, score in enumerate(scores.tolist()))
        else:
            pairs = score_pairs(*config.build_search(corpora, shards), line_count)
        if shards.is_main_process:
            mining_options.log_pair_count(write_pairs(pairs, corpora, args.ids, args.out))


def _validate_translator_flags(args: argparse.Namespace) -> None:
    if not all(args.langs) or args.langs[0] == args.langs[1]:
        raise InputError(
            f"--translator needs --langs with two different languages, got {args.langs}"
        )
    parser = argparse.ArgumentParser()
    add_arguments(parser)
    for flag in _MARGIN_FLAGS.split():
        name = flag.lstrip("-").replace("-", "_")
        if getattr(args, name) != parser.get_default(name):
            raise InputError(f"{flag} does not apply to --translator, got {getattr(args, name)}")
