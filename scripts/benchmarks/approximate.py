"""The faiss search against the exact one, on two files of sentence vectors."""

import time
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from benchmarks.timing import ON_GPU, describe_device

from fairseq_umt.embeddings.retrieval import find_neighbors
from fairseq_umt.embeddings.sentence.whitening import Whitener
from fairseq_umt.mining.approximate import find_approximate_neighbors


class _TensorVectors:
    def __init__(self, vectors):
        self.vectors, self.dim = vectors, vectors.shape[1]

    def __len__(self):
        return len(self.vectors)

    def __getitem__(self, rows):
        return self.vectors[rows]


def add_arguments(parser):
    parser.add_argument("vectors", type=Path, nargs=2, metavar="X.npy")
    parser.add_argument("--probes", type=int, nargs="+", default=[32])
    parser.add_argument("--whiten", action="store_true", help="instead of centering only")


def main(args, temp_directory):
    matrices = (torch.from_numpy(np.load(path)).float() for path in args.vectors)
    left, right = (
        F.normalize(Whitener.fit(matrix, True, args.whiten)(matrix)) for matrix in matrices
    )
    print(f"{len(left):,} x {len(right):,} x {left.shape[1]}, k = 4, {describe_device()}")
    start_time = time.perf_counter()
    exact, _ = find_neighbors(left, right, 4)
    print(f"exact, both directions     {time.perf_counter() - start_time:7.1f} s")
    for probes in args.probes:
        start_time = time.perf_counter()
        approximate = find_approximate_neighbors(
            _TensorVectors(left), _TensorVectors(right), 4, probes, ON_GPU
        )
        seconds = time.perf_counter() - start_time
        is_recalled = (exact.indices[:, :, None] == approximate.indices[:, None]).any(2).float()
        # Mined pairs come from the sentences whose nearest neighbor has the largest margin.
        distinct_rows = (exact.scores[:, 0] / exact.scores.mean(1)).topk(len(left) // 50).indices
        print(
            f"{probes:4} probes, one direction {seconds:7.1f} s   recall {is_recalled.mean():.1%}"
        )
        print(f"     recall@1, top 2% by margin: {is_recalled[distinct_rows, 0].mean():.1%}")
