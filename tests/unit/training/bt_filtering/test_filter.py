from types import SimpleNamespace

import pytest
import torch
from tensors import build_tiny_model, sample_sentences

from fairseq_umt.criterions.translation import UmtTranslationCriterion
from fairseq_umt.errors import InputError
from fairseq_umt.generation.greedy import LengthLimit
from fairseq_umt.training.bt_filtering.filter import (
    BackTranslationFilter,
    Threshold,
    find_best_threshold,
)
from fairseq_umt.training.bt_filtering.scorers import (
    ClassifierScorer,
    SimilarityScorer,
    TruncatedEncoder,
)
from fairseq_umt.training.inference_model import InferenceModel
from fairseq_umt.training.objectives.back_translation import BackTranslation
from fairseq_umt.training.objectives.batch import PairBatch


@pytest.fixture
def back_translation(device):
    counts = torch.ones(2, 40, device=device)
    return BackTranslation(
        InferenceModel(build_tiny_model().to(device), counts), LengthLimit(1, 2), temperature=1
    )


def build_encoder(back_translation):
    return TruncatedEncoder(
        back_translation.inference_model,
        2,
        torch.arange(2, device=back_translation.inference_model.device),
    )


def sample_batch(batch_size, device):
    languages = torch.tensor([[0, 1], [1, 0]]).repeat(batch_size // 2, 1)
    batch = {
        "target": sample_sentences(batch_size, 9, 40, 5),
        "ids": torch.arange(batch_size),
        "languages": languages,
    }
    return {name: tensor.to(device) for name, tensor in batch.items()}


@pytest.mark.parametrize("uses_margin", [False, True])
def test_similarity_scorer_ranks_identical_pairs_highest(back_translation, device, uses_margin):
    batch = sample_batch(40, device)
    source = torch.cat([batch["target"][:20], batch["target"][20:].roll(2, 0)])
    pairs = PairBatch(source, batch["target"], batch["languages"][:, :1].expand(-1, 2))
    scores = SimilarityScorer(build_encoder(back_translation), uses_margin)(pairs)
    assert scores[:20].min() > scores[20:].max()


def test_filter_applies_quantile_and_fixed_thresholds(back_translation, device):
    scorer, seed = (
        SimilarityScorer(build_encoder(back_translation), False),
        torch.tensor([1], device=device),
    )
    running = BackTranslationFilter(back_translation, scorer, Threshold(quantile=0.25), 0.0)
    kept = torch.cat([running(sample_batch(100, device), seed).weights for _ in range(8)])
    assert float(kept.mean()) == pytest.approx(0.75, abs=0.07)

    fixed = BackTranslationFilter(back_translation, scorer, Threshold(fixed=0.0), 0.5)
    pairs = fixed(sample_batch(50, device), seed)
    assert torch.equal(pairs.weights, torch.where(scorer(pairs) < 0, 0.5, 1))
    assert 0 < pairs.metrics["low"] == (pairs.weights < 1).sum() < 50


def test_criterion_applies_row_weights(device):
    model, batch = build_tiny_model().to(device), sample_batch(6, device)
    pairs = PairBatch(batch["target"].flip(0), batch["target"], batch["languages"])
    weights = torch.tensor([1, 0, 0.5, 1, 0, 0], device=device)

    def compute_loss(*groups):
        criterion = UmtTranslationCriterion(SimpleNamespace(), 0.1)
        return criterion(model, groups, weights.new_ones(len(groups)))[0].item()

    row_losses = [
        compute_loss(PairBatch(*(field[[row]] for field in pairs[:3]))) for row in range(6)
    ]
    expected = sum(
        row_loss * (1 + weight)
        for row_loss, weight in zip(row_losses, weights.tolist(), strict=True)
    )
    assert compute_loss(pairs._replace(weights=weights), pairs) == pytest.approx(expected, rel=1e-4)


def test_find_best_threshold_maximizes_accuracy(seed):
    positives, negatives = (
        (torch.randn(60) + 1).round(decimals=1),
        torch.randn(40).round(decimals=1),
    )

    def compute_accuracy(threshold):
        return (
            float((positives >= threshold).float().mean() + (negatives < threshold).float().mean())
            / 2
        )

    threshold, separation = find_best_threshold(positives, negatives)
    assert compute_accuracy(threshold) == pytest.approx(
        max(map(compute_accuracy, torch.cat([positives, negatives])))
    )
    assert compute_accuracy(threshold) == pytest.approx(0.5 + separation / 2)


def test_classifier_fit_separates_pairs_without_changing_encoder(back_translation, device):
    def build_pairs(is_positive):
        batch = sample_batch(16, device)
        source = batch["target"] if is_positive else batch["target"].clamp(max=12)
        return PairBatch(source, batch["target"], batch["languages"])

    before = [weight.clone() for weight in back_translation.inference_model.parameters()]
    classifier = ClassifierScorer(build_encoder(back_translation))
    classifier.fit(
        *([build_pairs(is_positive) for _ in range(30)] for is_positive in (True, False))
    )
    assert classifier(build_pairs(True)).mean() > 0.7 > 0.3 > classifier(build_pairs(False)).mean()
    assert all(map(torch.equal, before, back_translation.inference_model.parameters()))


@pytest.mark.parametrize("text", ["quantile:1", "quantile:", "nan", "best"])
def test_threshold_parse_rejects_malformed_value(text):
    with pytest.raises(InputError, match="--bt-threshold must be"):
        Threshold.parse(text)
