"""Sentence vectors against sentence-transformers, with the same weights, layers and precision."""

import sys
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
from benchmarks.timing import describe_device, time_function

from fairseq_umt.embeddings.sentence.files import write_sentence_vectors
from fairseq_umt.embeddings.sentence.loading import load_embedder
from fairseq_umt.ops.device import PRECISIONS, select_device, select_dtype
from fairseq_umt.storage.shards import ShardStore
from fairseq_umt.text.readers import read_lines

_BATCH_SIZES = (16, 32, 64, 128, 256)


def add_arguments(parser):
    parser.add_argument("text", type=Path)
    parser.add_argument("--model", default="FacebookAI/xlm-roberta-base")
    parser.add_argument("--layer", type=int, default=8)
    parser.add_argument("--lines", type=int, default=3000)
    parser.add_argument("--precision", choices=PRECISIONS, default="auto")


def main(args, temp_directory):
    lines = list(islice(read_lines(args.text), args.lines))
    sample = lines[:: max(len(lines) // 300, 1)]
    dtype = select_dtype(select_device(), args.precision)
    print(f"{args.model}, layer {args.layer}, {dtype}, {len(lines):,} lines, {describe_device()}")
    embedder = load_embedder(args.model, layer=args.layer, precision=args.precision)
    baseline = _load_baseline(args, dtype)
    embedder(sample)
    baseline.encode(sample)
    batch_size = min(
        _BATCH_SIZES,
        key=lambda size: time_function(partial(baseline.encode, sample, batch_size=size)),
    )
    baseline_path, path = temp_directory / "baseline.npy", temp_directory / "vectors.npy"
    baseline_seconds = time_function(
        lambda: np.save(baseline_path, baseline.encode(lines, batch_size=batch_size))
    )
    seconds = time_function(
        lambda: write_sentence_vectors(embedder, lines, path, ShardStore(temp_directory))
    )
    baseline_name = f"sentence-transformers, batch {batch_size}"
    for name, duration in ((baseline_name, baseline_seconds), ("embed", seconds)):
        print(f"{name:36}{len(lines) / duration:10,.0f} sentences/s")
    expected, actual = np.load(baseline_path), np.load(path)
    errors = np.linalg.norm(actual - expected, axis=1) / np.linalg.norm(expected, axis=1)
    print(
        f"ratio: {baseline_seconds / seconds:.2f}x; median relative error {np.median(errors):.1e}"
    )


def _load_baseline(args, dtype):
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError:
        sys.exit("the embed benchmark requires `pip install sentence-transformers`")
    model = SentenceTransformer(args.model, device=select_device().type).to(dtype)
    encoder = model[0].auto_model.encoder
    encoder.layer = encoder.layer[: args.layer]
    return model
