import pytest
import torch
from tensors import random_int

from fairseq_umt.data.symbols import EOS
from fairseq_umt.ops.top_tokens import select_top_tokens


def test_top_tokens_matches_stable_sort(device, dtype, seed):
    vocab_size = random_int(6, 3000) if seed else 6  # fewer than k allowed tokens
    logits = (4 * torch.randn(random_int(1, 30), vocab_size)).round().to(dtype)  # creates ties
    allowed = torch.rand(vocab_size) < 0.6
    tokens, scores, eos_scores = (
        output.cpu() for output in select_top_tokens(logits.to(device), allowed.to(device), 6)
    )
    exact = logits.double().log_softmax(1)
    expected, order = exact.masked_fill(~allowed, -torch.inf).sort(descending=True, stable=True)
    torch.testing.assert_close(scores, expected[:, :6].float(), atol=1e-4, rtol=0)
    torch.testing.assert_close(eos_scores, exact[:, EOS].float(), atol=1e-4, rtol=0)
    assert torch.equal(tokens[scores.isfinite()], order[:, :6][scores.isfinite()])


def test_top_tokens_rejects_k_above_vocab_size():
    with pytest.raises(ValueError, match="between 1 and 4"):
        select_top_tokens(torch.ones(1, 4), torch.ones(4, dtype=torch.bool), 5)
