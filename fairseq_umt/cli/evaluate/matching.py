"""Parallel sentence matching accuracy of each layer of an encoder."""

import argparse
import sys
from pathlib import Path

from fairseq_umt.cli import corpus_options, options
from fairseq_umt.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", type=Path, metavar="SRC")
    parser.add_argument("target", type=Path, metavar="TGT", help="its translation, line by line")
    parser.add_argument("--plot", type=Path, metavar="X.png", help="also plot the accuracies")
    options.add_language_pair_argument(parser)
    parser.add_argument(
        "--model", required=True, metavar="M", help="a checkpoint, model directory or hub name"
    )
    options.add_encoder_arguments(parser, ["mean", "max"], "all")
    corpus_options.add_format_arguments(parser)
    options.add_overwrite_argument(parser)


def main(args: argparse.Namespace) -> None:
    from fairseq_umt.storage.atomic import reserve_output_files

    with reserve_output_files([args.plot], [args.source, args.target, args.model], args.overwrite):
        _evaluate(args)


def _evaluate(args: argparse.Namespace) -> None:
    from fairseq_umt.checkpoints.loading import open_model
    from fairseq_umt.embeddings.sentence.encoder import SentenceEncoder
    from fairseq_umt.evaluation.matching import evaluate_layers, plot_matching, select_best_layer
    from fairseq_umt.text.corpus_reader import read_aligned

    files = corpus_options.resolve_corpus_files(args, [args.source, args.target], args.langs)
    rows = list(read_aligned(files, normalize=False))
    pairs = [row for row in rows if all(row)]
    if not pairs:
        raise InputError(f"{args.source}, {args.target}: no line has text on both sides")
    encoder = SentenceEncoder(
        open_model(args.model), args.layer, args.pooling, args.cpu, args.precision
    )
    layers = [encoder.layer]
    if encoder.head:
        print("the model's own vectors; --pooling mean compares its layers", file=sys.stderr)
    elif args.layer is None:
        layers = list(range(encoder.num_layers + 1))
    names = args.source, args.target
    scores = evaluate_layers(
        encoder, pairs, args.langs, layers, args.centre, bool(args.whiten), names
    )

    print(
        f"{len(pairs):,} pairs; {len(rows) - len(pairs):,} with an empty side skipped",
        file=sys.stderr,
    )
    print("layer  src->tgt  tgt->src   mean")
    for score in scores:
        print(f"{score.layer:5}  {score.forward:8.1f}  {score.backward:8.1f}  {score.mean:5.1f}")
    print(f"best layer: {select_best_layer(scores).layer}")
    if args.plot:
        plot_matching(scores, [args.source.name, args.target.name], args.model, args.plot)
