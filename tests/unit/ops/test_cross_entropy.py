import torch
from tensors import assert_close, random_int, run_kernel_and_reference

from fairseq_umt.ops import cross_entropy
from fairseq_umt.ops.cross_entropy import linear_cross_entropy


def test_linear_cross_entropy_matches_reference(device, dtype, seed, monkeypatch):
    monkeypatch.setattr(cross_entropy, "_MAX_LOGITS_PER_CHUNK", 1)  # several chunks
    token_count, embed_dim, vocab_size = random_int(1, 700), 16, random_int(2, 2500)
    inputs = (
        torch.randn(token_count, embed_dim).to(dtype),
        torch.randn(vocab_size, embed_dim),
        torch.randn(vocab_size),
    )
    inputs = [x.to(device).requires_grad_() for x in inputs]
    targets, weights = (
        torch.randint(vocab_size, (token_count,), device=device),
        torch.rand(token_count, device=device),
    )
    targets[::3] = (inputs[0][::3].float() @ inputs[1].T).argmax(1)

    def compute():
        loss, statistics = linear_cross_entropy(*inputs, targets, weights, 0.1 * (seed % 3))
        return [loss, *statistics.T, *torch.autograd.grad(2 * loss, inputs)]

    assert_close(*run_kernel_and_reference(compute), dtype)


def test_linear_cross_entropy_propagates_nan(device, dtype):
    states = torch.ones(2, 4, device=device, dtype=dtype, requires_grad=True)
    weight, bias = torch.ones(9, 4, device=device), torch.zeros(9, device=device)
    bias[3] = torch.nan
    targets = torch.zeros(2, dtype=torch.int64, device=device)
    loss, _ = linear_cross_entropy(states, weight, bias, targets, torch.ones(2, device=device), 0)
    assert loss.isnan()
    assert torch.autograd.grad(loss, states)[0].isnan().all()
