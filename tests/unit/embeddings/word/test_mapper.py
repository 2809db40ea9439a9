import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy.linalg import orthogonal_procrustes

from fairseq_umt.embeddings.word.mapper import MappingConfig, MappingError, map_vectors
from fairseq_umt.embeddings.word.muse import train_adversarial_map
from fairseq_umt.embeddings.word.spaces import WordVectors, solve_procrustes

WORD_COUNT = 200
KNOWN_PAIRS = [(f"a{index}", f"b{WORD_COUNT - 1 - index}") for index in range(60)]


def build_space(vectors, prefix):
    # Equal frequencies, so that only the geometry identifies the pairs.
    return WordVectors(
        [f"{prefix}{index}" for index in range(WORD_COUNT)], vectors, torch.zeros(WORD_COUNT)
    )


def sample_clustered_vectors(dim):
    """Clusters of unequal sizes, as words have."""
    clusters = torch.multinomial(1 / torch.arange(1.0, 13), WORD_COUNT, replacement=True)
    return torch.randn(12, dim)[clusters] * torch.linspace(2, 0.3, dim) + torch.randn(
        WORD_COUNT, dim
    ) * 0.97 ** torch.arange(dim)


@pytest.mark.parametrize(
    ("method", "known", "dim"),
    [
        (MappingConfig(), [], 24),
        (MappingConfig(seeds=["dictionary"]), KNOWN_PAIRS, 130),
        (MappingConfig("procrustes"), KNOWN_PAIRS, 24),
        (MappingConfig("muse", adversarial_steps=100, restarts=2), [], 16),
    ],
    ids=["vecmap", "seeded vecmap", "procrustes", "muse"],
)
def test_map_vectors_recovers_rotation_without_shared_words(method, known, dim):
    x = sample_clustered_vectors(dim)
    z = x.flip(0) @ torch.linalg.qr(torch.randn(dim, dim)).Q + 0.05 * torch.randn(WORD_COUNT, dim)
    mapping = map_vectors(build_space(x, "a"), build_space(z, "b"), known, method)
    actual = (mapping.source(x) @ mapping.target(z).T).argmax(1)
    assert (actual == torch.arange(WORD_COUNT).flip(0)).float().mean() > 0.98
    assert mapping.agreement > 0.8


@pytest.mark.parametrize(
    "method", [MappingConfig(), MappingConfig("procrustes")], ids=lambda method: method.method
)
def test_map_vectors_rejects_unrelated_spaces(method):
    mapping = map_vectors(
        build_space(sample_clustered_vectors(24), "a"),
        build_space(sample_clustered_vectors(24), "b"),
        KNOWN_PAIRS,
        method,
    )
    with pytest.raises(MappingError, match="the word mapping failed"):
        mapping.require_success()


def test_train_adversarial_map_recovers_rotation():
    x = F.normalize(sample_clustered_vectors(8))
    skew = 0.18 * torch.randn(8, 8)
    z = x @ (skew - skew.T).matrix_exp()
    *_, matrix = train_adversarial_map(x, z, torch.eye(8), steps=500)
    assert F.cosine_similarity(x, z).mean() < 0.85
    assert F.cosine_similarity(x @ matrix, z).mean() > 0.95


def test_solve_procrustes_equals_scipy():
    x, z = torch.randn(2, 50, 6)
    pairs = torch.stack([torch.arange(50)] * 2)
    np.testing.assert_allclose(
        solve_procrustes(x, z, pairs), orthogonal_procrustes(x, z)[0], atol=1e-4
    )


@pytest.mark.parametrize("repeated", [KNOWN_PAIRS[:5] * 2, sorted(KNOWN_PAIRS[:5] * 2)])
def test_map_vectors_procrustes_fails_on_few_repeated_pairs(repeated):
    vectors = sample_clustered_vectors(24)
    rotated = vectors.flip(0) @ torch.linalg.qr(torch.randn(24, 24)).Q
    spaces = build_space(vectors, "a"), build_space(rotated, "b")
    with pytest.raises(MappingError, match="the word mapping failed"):
        map_vectors(*spaces, repeated, MappingConfig("procrustes")).require_success()
