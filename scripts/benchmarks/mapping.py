"""Unsupervised `map` against a plain NumPy form of VecMap's loop."""

import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from benchmarks.timing import describe_device

from fairseq_umt.embeddings.word.dictionary import read_word_pairs
from fairseq_umt.embeddings.word.files import read_spaces
from fairseq_umt.embeddings.word.mapper import MappingConfig, map_vectors
from fairseq_umt.embeddings.word.spaces import compute_reweighted_maps
from fairseq_umt.evaluation.words import evaluate_word_translation

_SEED_WORD_COUNT, _NEIGHBOR_COUNT, _MAX_STALLED_ITERATIONS = 4000, 10, 50


def add_arguments(parser):
    parser.add_argument("files", type=Path, nargs=3, metavar="SRC.vec TGT.vec DICTIONARY")
    parser.add_argument("--cutoff", type=int, default=5000, help="words in the baseline's loop")


def main(args, temp_directory):
    spaces = read_spaces(*args.files[:2], 200_000)

    def run_map():
        mapping = map_vectors(*spaces, config=MappingConfig(seeds=["nothing"]))
        return mapping.source(spaces[0].vectors), mapping.target(spaces[1].vectors)

    print(f"{' x '.join(f'{len(space.words):,}' for space in spaces)} words, {describe_device()}")
    seconds = []
    for name, function in (("map", run_map), ("NumPy", lambda: _run_vecmap(spaces, args.cutoff))):
        start_time = time.perf_counter()
        mapped = function()
        seconds.append(time.perf_counter() - start_time)
        sides = (
            replace(space, vectors=vectors) for space, vectors in zip(spaces, mapped, strict=True)
        )
        scores = evaluate_word_translation(*sides, read_word_pairs(args.files[2]), "csls")
        print(f"{name:8}{seconds[-1]:8.1f} s   P@1 {scores.precisions[0]:.1f}", flush=True)
    print(f"ratio: {seconds[1] / seconds[0]:.1f}x")


def _normalize(matrix):
    matrix = matrix / np.linalg.norm(matrix, axis=1, keepdims=True)
    matrix -= matrix.mean(0)
    return matrix / np.linalg.norm(matrix, axis=1, keepdims=True)


def _induce_dictionary(x, z, keep_probability, random):
    """Returns each row's nearest neighbor by CSLS, and the mean of the best cosines."""
    hubness = np.partition(z @ x.T, -_NEIGHBOR_COUNT)[:, -_NEIGHBOR_COUNT:].mean(1)
    scores = x @ z.T
    best = scores.max(1).mean()
    scores -= hubness / 2
    if keep_probability < 1:
        scores *= random.random(scores.shape, np.float32) < keep_probability
    return scores.argmax(1), best


def _run_vecmap(spaces, cutoff):
    matrices_by_side = [_normalize(space.vectors.numpy()) for space in spaces]
    x, z = (side[:cutoff] for side in matrices_by_side)
    random = np.random.default_rng(0)

    def induce_pairs(left, right, keep_probability):
        (forward, first), (backward, second) = (
            _induce_dictionary(left, right, keep_probability, random),
            _induce_dictionary(right, left, keep_probability, random),
        )
        sources = np.concatenate([np.arange(len(left)), backward])
        return np.stack([sources, np.concatenate([forward, np.arange(len(right))])]), first + second

    def compute_signatures(side):
        u, s, _ = np.linalg.svd(side[: min(_SEED_WORD_COUNT, len(x), len(z))], full_matrices=False)
        return _normalize(np.sort((u * s) @ u.T))

    pairs, _ = induce_pairs(compute_signatures(x), compute_signatures(z), 1)
    best = -np.inf
    for keep_probability in (0.1, 0.2, 0.4, 0.8, 1):
        stalled = 0
        while stalled <= _MAX_STALLED_ITERATIONS:
            u, _, vt = np.linalg.svd(x[pairs[0]].T @ z[pairs[1]])
            pairs, objective = induce_pairs(x @ (u @ vt), z, keep_probability)
            stalled = 0 if objective > best + 2e-6 else stalled + 1
            best = max(best, objective)
    sides = [*map(torch.from_numpy, matrices_by_side)]
    matrices = compute_reweighted_maps(*sides, torch.from_numpy(pairs))
    return [side @ matrix for side, matrix in zip(sides, matrices, strict=True)]
