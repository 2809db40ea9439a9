import pytest
import torch
import torch.nn.functional as F
from tensors import random_int, run_kernel_and_reference

from fairseq_umt.errors import InputError
from fairseq_umt.ops.nearest import PairDropout, candidates, find_nearest_neighbors


@pytest.fixture(autouse=True)
def _use_small_tiles(monkeypatch):
    monkeypatch.setattr(candidates, "_TILE_SIZES", {"cpu": 112, "cuda": 112})


def sample_vectors(kind, vector_count, dim):
    noise = torch.randn(vector_count, dim)
    centers = torch.randn(3, dim, generator=torch.Generator().manual_seed(0))
    return {
        "spread": noise * (0.1 + 3 * torch.rand(vector_count, 1)),
        "near-parallel": F.normalize(centers[0] + 0.03 * noise),
        # bfloat16 cannot rank vectors within a cluster, which forces a float32 search.
        "clustered": F.normalize(centers[torch.arange(vector_count) % 3] + 0.05 * noise),
    }[kind]


@pytest.mark.parametrize("kind", ["spread", "near-parallel", "clustered"])
def test_nearest_matches_sorted_float64_matrix(device, dtype, seed, kind):
    dim, k = random_int(3, 70), [1, 4, 10, 128, 4, 2][seed]
    left, right = (sample_vectors(kind, random_int(1, 700), dim) for _ in range(2))
    biases = tuple(0.01 * (seed % 2) * torch.randn(len(side)) for side in (left, right))
    neighbors = find_nearest_neighbors(
        left,
        right,
        k,
        biases=biases,
        device=device,
        precision=dtype,
        memory=2**31 if seed < 4 else 10**6,
    )
    matrix = left.double() @ right.double().T
    for actual, scores in zip(neighbors, (matrix + biases[1], matrix.T + biases[0]), strict=True):
        expected = scores.sort(descending=True)
        assert torch.equal(actual.indices, expected.indices[:, :k])
        torch.testing.assert_close(actual.scores, expected.values[:, :k], atol=1e-12, rtol=1e-12)


@pytest.mark.parametrize("kind", ["spread", "near-parallel"])
def test_nearest_bfloat16_rarely_repeats_search(kind, monkeypatch):
    repeated_counts, search_blocks = [], candidates.search_blocks
    monkeypatch.setattr(
        candidates,
        "search_blocks",
        lambda a, b, *rest: (
            repeated_counts.append(min(len(a.ids), len(b.ids))) or search_blocks(a, b, *rest)
        ),
    )
    find_nearest_neighbors(
        *(F.normalize(sample_vectors(kind, 1000, 256)) for _ in range(2)),
        4,
        precision=torch.bfloat16,
    )
    assert sum(repeated_counts) < 20


@pytest.mark.parametrize("probability", [0.5, 0.99])
def test_nearest_dropping_matches_reference(device, dtype, seed, probability):
    left, right = (
        sample_vectors("clustered", random_int(1, 400), 16),
        sample_vectors("clustered", random_int(1, 400), 16),
    )
    settings = {
        "dropping": PairDropout(probability, seed),
        "device": device,
        "precision": dtype,
        "memory": 10**6,
    }
    for actual, expected in zip(
        *run_kernel_and_reference(lambda: find_nearest_neighbors(left, right, 3, **settings)),
        strict=True,
    ):
        torch.testing.assert_close(actual.scores, expected.scores)
        assert torch.equal(
            *(neighbors.indices[expected.scores.isfinite()] for neighbors in (actual, expected))
        )


def test_nearest_drops_pairs_at_requested_rate():
    left, right = torch.randn(5000, 8), torch.randn(300, 8)
    baseline, dropped = (
        find_nearest_neighbors(left, right, 1, dropping=PairDropout(probability))[0].indices
        for probability in (0, 0.7)
    )
    assert (baseline == dropped).float().mean() == pytest.approx(0.3, abs=0.02)


def test_nearest_returns_distinct_indices_for_ties(device, dtype):
    left = torch.tensor([[1.0, 0], [0, 0]]).repeat(50, 1)
    forward, _ = find_nearest_neighbors(left, left, 4, device=device, precision=dtype)
    assert forward.scores.tolist() == [[1] * 4, [0] * 4] * 50
    assert all(len(set(row)) == 4 for row in forward.indices.tolist())


def test_nearest_rejects_invalid_arguments():
    with pytest.raises(InputError, match="between 1 and 128"):
        find_nearest_neighbors(torch.ones(2, 3), torch.ones(2, 3), 129)
    with pytest.raises(ValueError, match="right must be"):
        find_nearest_neighbors(torch.ones(2, 3), torch.ones(2, 4), 1)
