import pytest
import torch
from tensors import random_int, run_kernel_and_reference

from fairseq_umt.ops.next_token import SamplingConfig, select_next_token


def select_tokens(logits, allowed, temperature, device, step=0):
    ids = torch.arange(len(logits), device=device)
    sampling = SamplingConfig(temperature, torch.tensor([7], device=device))
    return select_next_token(
        logits.to(device), allowed.to(device), ids % len(allowed), ids, step, sampling
    ).cpu()


@pytest.mark.parametrize("temperature", [0, 0.7])
def test_next_token_matches_reference(device, dtype, seed, temperature):
    vocab_size = random_int(2, 3000)
    logits, allowed = (
        (4 * torch.randn(40, vocab_size) - 9).to(dtype),
        torch.rand(2, vocab_size) < 0.5,
    )
    allowed[:, 1] = True
    actual, expected = run_kernel_and_reference(
        lambda: select_tokens(logits, allowed, temperature, device, seed)
    )
    assert torch.equal(actual, expected)


def test_next_token_samples_tempered_distribution(device):
    logits = torch.tensor([1.0, 9, 2, 3, 9]).log().repeat(30_000, 1)
    allowed = torch.tensor([[True, False, True, True, False]])
    tokens = select_tokens(logits, allowed, 0.5, device)
    assert (tokens.bincount(minlength=5) / 30_000).tolist() == pytest.approx(
        [1 / 14, 0, 4 / 14, 9 / 14, 0], abs=0.01
    )
    assert (tokens != select_tokens(logits, allowed, 0.5, device, step=1)).float().mean() > 0.4


@pytest.mark.parametrize("temperature", [0, 1])
def test_next_token_returns_valid_id_for_nan_logits(device, temperature):
    tokens = select_tokens(
        torch.full((3, 70), torch.nan), torch.ones(1, 70, dtype=torch.bool), temperature, device
    )
    assert ((tokens >= 0) & (tokens < 70)).all()
