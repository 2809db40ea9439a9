"""MUSE: an adversarially trained rotation, refined by Procrustes (Conneau et al. 2018)."""

from collections.abc import Iterator
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fairseq_umt.embeddings.retrieval import find_csls_neighbors, find_mutual_pairs
from fairseq_umt.embeddings.word.spaces import solve_procrustes

_TRAINING_WORDS, _REFINEMENT_WORDS, _SELECTION_WORDS = 5000, 15_000, 10_000
_PCA_WORDS = 8000
_HIDDEN_DIM, _BATCH_SIZE, _SNAPSHOT_COUNT = 256, 64, 10
_DISCRIMINATOR_STEPS = 2
_LABEL_SMOOTHING, _ORTHOGONALITY = 0.1, 0.1
_LEARNING_RATE = 0.03
_REFINEMENTS = 5


def fit_muse(x: Tensor, z: Tensor, steps: int, restarts: int) -> Tensor:
    """Returns the rotation `[dim, dim]` of unit vectors `x` onto `z` `[word_count, dim]`.

    Each of `restarts` trains for `steps`; the highest `compute_mean_cosine` is selected.
    """
    rotations = []
    for seed in range(restarts):
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            # Training from the identity usually fails, so the principal axes are aligned first.
            initial_matrix = (
                _compute_principal_axes(x, _PCA_WORDS >> seed % 4)
                @ _compute_principal_axes(z, _PCA_WORDS >> seed % 4).T
            )
            snapshots = train_adversarial_map(x, z, initial_matrix, steps)
            rotation = max(
                snapshots, key=lambda matrix: compute_mean_cosine(x @ matrix, z, _TRAINING_WORDS)
            )
        for _ in range(_REFINEMENTS):
            neighbors = find_csls_neighbors(x[:_REFINEMENT_WORDS] @ rotation, z[:_REFINEMENT_WORDS])
            rotation = solve_procrustes(x, z, find_mutual_pairs(*neighbors))
        rotations.append(rotation)
    return max(rotations, key=lambda matrix: compute_mean_cosine(x @ matrix, z, _SELECTION_WORDS))


def compute_mean_cosine(x: Tensor, z: Tensor, word_count: int) -> float:
    """Returns the mean cosine of the first `word_count` rows with their CSLS translations."""
    x, z = F.normalize(x[:word_count]), z[:word_count]
    return float((x * z[find_csls_neighbors(x, z)[0].indices[:, 0]]).sum(1).mean())


def _compute_principal_axes(vectors: Tensor, word_count: int) -> Tensor:
    """The sign of each axis is chosen to make the skewness positive."""
    frequent = vectors[:word_count]
    axes = torch.linalg.eigh(frequent.T @ frequent).eigenvectors
    return axes * torch.where((frequent @ axes).pow(3).sum(0) < 0, -1, 1)


def train_adversarial_map(
    x: Tensor, z: Tensor, initial_matrix: Tensor, steps: int
) -> Iterator[Tensor]:
    """Yields snapshots `[dim, dim]` of the map from `x` to `z` during `steps` updates."""
    dim = x.shape[1]
    x, z = (side[:_TRAINING_WORDS] * dim**0.5 for side in (x, z))
    matrix = initial_matrix.clone().requires_grad_()
    layers = [
        (nn.Linear(*sizes), nn.LeakyReLU(0.2))
        for sizes in pairwise((dim, _HIDDEN_DIM, _HIDDEN_DIM))
    ]
    discriminator = nn.Sequential(
        nn.Dropout(0.1), *layers[0], *layers[1], nn.Linear(_HIDDEN_DIM, 1)
    )
    discriminator_optimizer, mapping_optimizer = (
        torch.optim.Adam(parameters, learning_rate, betas=(0.5, 0.99), fused=True)
        for parameters, learning_rate in (
            (discriminator.parameters(), 1e-3),
            ([matrix], _LEARNING_RATE * dim**-0.5),
        )
    )
    is_mapped = torch.tensor([1 - _LABEL_SMOOTHING, _LABEL_SMOOTHING]).repeat_interleave(
        _BATCH_SIZE
    )[:, None]

    def train_step(optimizer: torch.optim.Optimizer, labels: Tensor) -> None:
        source_batch, target_batch = (
            side[torch.randint(len(side), (_BATCH_SIZE,))] for side in (x, z)
        )
        loss = F.binary_cross_entropy_with_logits(
            discriminator(torch.cat([source_batch @ matrix, target_batch])), labels
        )
        optimizer.zero_grad()
        loss.backward(inputs=optimizer.param_groups[0]["params"])
        optimizer.step()

    for step in range(1, steps + 1):
        for _ in range(_DISCRIMINATOR_STEPS):
            train_step(discriminator_optimizer, is_mapped)
        train_step(mapping_optimizer, 1 - is_mapped)
        with torch.no_grad():
            matrix += _ORTHOGONALITY * (matrix - matrix @ matrix.T @ matrix)
        if step * _SNAPSHOT_COUNT // steps > (step - 1) * _SNAPSHOT_COUNT // steps:
            yield matrix.detach().clone()
