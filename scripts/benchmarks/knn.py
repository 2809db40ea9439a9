"""Exact neighbors in both directions against faiss (CPU) or chunked fp16 matmul + topk (GPU)."""

import resource
import time

import torch
import torch.nn.functional as F
from benchmarks.timing import ON_GPU, describe_device

from fairseq_umt.ops.device import select_device, select_dtype
from fairseq_umt.ops.nearest import find_nearest_neighbors

_CHUNK_SIZE = 8192


def add_arguments(parser):
    parser.add_argument(
        "--rows", type=int, default=262_144 if ON_GPU else 30_000, help="on each side"
    )
    parser.add_argument("--width", type=int, default=768)
    parser.add_argument("-k", type=int, default=4)
    parser.add_argument("--memory", type=float, default=16 if ON_GPU else 2, metavar="GB")


def main(args, temp_directory):
    device = select_device()
    left, right = (F.normalize(torch.randn(args.rows, args.width, device=device)) for _ in range(2))
    baseline = _search_chunked if ON_GPU else _search_faiss

    def search_kernel(left, right, k):
        settings = {
            "device": device,
            "precision": select_dtype(device),
            "memory": int(args.memory * 2**30),
        }
        return [
            neighbors.indices for neighbors in find_nearest_neighbors(left, right, k, **settings)
        ]

    print(f"{args.rows:,} x {args.rows:,} x {args.width}, k = {args.k}, {describe_device()}")
    seconds, results = [], []
    for name, search in (("nearest", search_kernel), (baseline.__doc__, baseline)):
        search(left[:5000], right[:5000], args.k)
        start_time = time.perf_counter()
        results.append(torch.cat(search(left, right, args.k)).sort().values)
        seconds.append(time.perf_counter() - start_time)
        peak = (
            torch.cuda.max_memory_allocated()
            if ON_GPU
            else resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10
        )
        print(f"{name:28}{seconds[-1]:8.2f} s   peak so far {peak / 2**30:.1f} GB")
    print(
        f"ratio: {seconds[1] / seconds[0]:.1f}x; "
        f"same neighbors in {(results[0] == results[1]).all(1).float().mean():.3%} of rows"
    )


def _search_faiss(left, right, k):
    """faiss IndexFlatIP"""
    import faiss

    neighbors = []
    for queries, keys in ((left, right), (right, left)):
        index = faiss.IndexFlatIP(keys.shape[1])
        index.add(keys.numpy())
        neighbors.append(torch.from_numpy(index.search(queries.numpy(), k)[1]))
    return neighbors


def _search_chunked(left, right, k):
    """fp16 matmul + topk"""
    left, right = left.half(), right.half()
    return [
        torch.cat([(chunk @ keys.T).topk(k).indices for chunk in queries.split(_CHUNK_SIZE)]).cpu()
        for queries, keys in ((left, right), (right, left))
    ]
