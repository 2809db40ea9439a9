"""Approximate nearest neighbors from a faiss IVF-PQ index, with exact cosines."""

import math
from typing import Any

import numpy as np
import torch

from fairseq_umt.errors import InputError
from fairseq_umt.mining.vectors import UnitVectors
from fairseq_umt.ops.nearest import Neighbors

_MIN_VECTORS = 10_000
_TRAINING_VECTORS_PER_LIST = 40
_KEYS_PER_CHUNK = 4096
_QUERIES_PER_CHUNK = 256
_EXTRA_CANDIDATES = 60
# The limits of faiss's GPU index. The CPU uses the same quantizer, and so gets the same recall.
_CODE_SIZES = (1, 2, 3, 4, 8, 12, 16, 20, 24, 28, 32, 40, 48, 56, 64)  # in bytes
_SUBVECTOR_DIMS = (2, 3, 4, 6, 8, 10, 12, 16, 20, 24, 28, 32)
_MAX_GPU_PROBES = 2048


def find_approximate_neighbors(
    queries: UnitVectors, keys: UnitVectors, k: int, probes: int, on_gpu: bool
) -> Neighbors:
    """Returns `k` keys for each query: searches `probes` inverted lists, then reranks exactly."""
    if len(keys) < _MIN_VECTORS:
        raise InputError(
            f"--approximate needs at least {_MIN_VECTORS:,} distinct sentences in each corpus to "
            f"train its index, got {len(keys):,}; omit it for an exact search"
        )
    list_count = round(2 * math.sqrt(len(keys)))
    index = _build_index(keys.dim, list_count, min(probes, list_count), on_gpu)
    sample_size = max(_TRAINING_VECTORS_PER_LIST * list_count, _MIN_VECTORS)
    sample = np.random.default_rng(0).permutation(len(keys))[:sample_size]
    index.train(keys[np.sort(sample)].numpy())
    for start in range(0, len(keys), _KEYS_PER_CHUNK):
        index.add(keys[start : start + _KEYS_PER_CHUNK].numpy())

    results = []
    for start in range(0, len(queries), _QUERIES_PER_CHUNK):
        chunk = queries[start : start + _QUERIES_PER_CHUNK]
        _, indices = index.search(chunk.numpy(), k + _EXTRA_CANDIDATES)
        # faiss pads with -1 if the probed lists are too short. Any key is a valid candidate.
        indices = np.where(indices < 0, np.arange(indices.shape[1]), indices)
        candidates = keys[indices.ravel()].unflatten(0, indices.shape)
        cosines = torch.einsum("qd,qcd->qc", chunk, candidates)
        results.append(Neighbors(cosines.double(), torch.from_numpy(indices)).select_top_k(k))
    return Neighbors(*map(torch.cat, zip(*results, strict=True)))


def _build_index(dim: int, list_count: int, probes: int, on_gpu: bool) -> Any:
    """Returns an untrained index. It is on this rank's GPU if faiss supports `probes` there."""
    try:
        import faiss
    except ImportError:
        raise InputError(
            "--approximate needs faiss: install the faiss-cpu or faiss-gpu extra"
        ) from None
    code_size = max(size for size in _CODE_SIZES if size <= max(dim // 2, 1))
    min_subvector_dim = math.ceil(dim / code_size)
    subvector_dim = next((size for size in _SUBVECTOR_DIMS if size >= min_subvector_dim), None)
    padded_dim = code_size * (subvector_dim or min_subvector_dim)  # zeros change no distance
    # On unit vectors, L2 distance ranks like the cosine and is invariant to their mean direction.
    description = f"Pad{padded_dim},IVF{list_count},PQ{code_size}np"
    index = faiss.index_factory(dim, description, faiss.METRIC_L2)
    faiss.ParameterSpace().set_index_parameter(index, "nprobe", probes)
    if on_gpu and faiss.get_num_gpus() and subvector_dim and probes <= _MAX_GPU_PROBES:
        options = faiss.GpuMultipleClonerOptions()
        options.useFloat16 = True  # float32 lookup tables of long codes exceed shared memory
        return faiss.index_cpu_to_gpus_list(index, options, gpus=[torch.cuda.current_device()])
    return index
