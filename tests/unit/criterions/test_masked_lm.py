from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F
from tensors import assert_close, build_tiny_model, sample_sentences

from fairseq_umt.criterions.masked_lm import UmtMaskedLmCriterion
from fairseq_umt.data.symbols import PAD
from fairseq_umt.training.objectives.masked_lm import MaskedLm

WEIGHTS = torch.tensor([0.3, 2.0])


def build_masked_batch(batch_size, seq_len, probability, device):
    tokens = sample_sentences(batch_size, seq_len, 40)
    batch = {
        "target": tokens,
        "languages": torch.randint(2, tokens.shape),
        "positions": torch.randint(9, tokens.shape),
        "ids": torch.arange(batch_size),
    }
    objective = MaskedLm(probability, torch.ones(2, 40, dtype=torch.bool, device=device))
    return objective(
        {name: tensor.to(device) for name, tensor in batch.items()},
        torch.tensor([3], device=device),
    )


@pytest.mark.parametrize("has_priors", [False, True])
def test_forward_matches_loss_from_full_logits(device, has_priors):
    model = build_tiny_model(decoder_layers=0, head_transform=True).to(device)
    groups = [build_masked_batch(6, 30, 0.25, device), build_masked_batch(9, 7, 0.25, device)]
    criterion, counts = (
        UmtMaskedLmCriterion(SimpleNamespace()),
        torch.randint(50, (2, 40), device=device).float(),
    )
    if has_priors:
        criterion.set_unigram_priors(counts)
    loss, sums = criterion(model, groups, WEIGHTS.to(device))
    expected = []
    for (tokens, masked_positions, targets), languages, positions, *_ in groups:
        states, layout = model.encode(tokens, languages, positions)
        logits = model.compute_logits(model.head(layout.unpack(states))).take_along_dim(
            masked_positions[:, :, None], 1
        )
        if has_priors:
            logits += (counts + 0.1).log()[languages.gather(1, masked_positions)]
        expected.append(
            F.cross_entropy(
                logits.flatten(0, 1), targets.flatten(), ignore_index=PAD, reduction="sum"
            )
        )
    expected = torch.stack(expected)
    assert_close(
        [loss, sums[:, 1]], [expected @ WEIGHTS.to(device) / 0.25, expected], torch.float32
    )


def test_forward_without_masked_tokens_has_zero_loss(device):
    model = build_tiny_model(decoder_layers=0).to(device)
    loss, _ = UmtMaskedLmCriterion(SimpleNamespace())(
        model, [build_masked_batch(2, 3, 1e-4, device)], WEIGHTS[:1].to(device)
    )
    loss.backward()
    assert loss == 0
    assert not model.token_embeddings.grad.any()
