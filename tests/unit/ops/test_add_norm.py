import pytest
import torch
from tensors import assert_close, random_int, run_kernel_and_reference

from fairseq_umt.ops.add_norm import NormConfig, add_norm


@pytest.mark.parametrize("post_norm", [False, True])
def test_add_norm_outputs_and_gradients_match_reference(device, dtype, seed, post_norm):
    token_count, embed_dim = random_int(1, 150), random_int(2, 1100)
    branch, residual, *grad_outputs = torch.randn(4, token_count, embed_dim, device=device) + 1
    inputs = [
        x.clone().requires_grad_()
        for x in (branch.to(dtype), residual, *torch.randn(2, embed_dim, device=device))
    ]

    def compute():
        outputs = add_norm(*inputs, NormConfig(0.3 * (seed % 2), 1e-5, post_norm))
        loss = sum(
            (output * grad_output).sum()
            for output, grad_output in zip(outputs, grad_outputs, strict=True)
        )
        return [*outputs, *torch.autograd.grad(loss, inputs)]

    assert_close(*run_kernel_and_reference(compute), dtype)


def test_add_norm_dropout_is_unbiased_and_independent(device):
    ones = torch.ones(500, 200, device=device)

    def apply_dropout():
        return add_norm(ones, 0 * ones, ones[0], ones[0], NormConfig(0.2, 1e-5, False))[1].cpu()

    first, second = apply_dropout(), apply_dropout()
    assert first.unique().tolist() == [0, 1.25]
    assert first.mean() == pytest.approx(1, abs=0.01)
    assert ((first == 0) & (second == 0)).float().mean() == pytest.approx(0.04, abs=0.003)
    assert ((first[1:] == 0) & (first[:-1] == 0)).float().mean() == pytest.approx(0.04, abs=0.003)
