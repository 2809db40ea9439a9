import copy

import pytest
import torch
from torch import nn

from fairseq_umt.errors import InputError
from fairseq_umt.optim.adam import AdamConfig, UmtAdam


@pytest.mark.parametrize("max_norm", [0.01, 1000])
def test_step_with_scaling_and_clipping_matches_pytorch(device, max_norm):
    model = nn.Sequential(nn.Linear(5, 7), nn.Tanh(), nn.Linear(7, 3)).to(device)
    reference_model = copy.deepcopy(model)
    # A large epsilon makes the update depend on the gradient's scale.
    optimizer = UmtAdam(AdamConfig(adam_eps=0.01), model.parameters())
    reference_optimizer = torch.optim.AdamW(
        reference_model.parameters(), lr=0.05, betas=(0.9, 0.98), eps=0.01
    )
    optimizer.set_lr(0.05)
    for batch_size in (4, 9, 2, 30):
        batch = torch.randn(batch_size, 5, device=device)
        optimizer.zero_grad()
        reference_optimizer.zero_grad()
        model(batch).square().sum().backward()
        (reference_model(batch).square().sum() / batch_size).backward()
        optimizer.multiply_grads(1 / batch_size)
        norm = nn.utils.clip_grad_norm_(reference_model.parameters(), max_norm)
        assert float(optimizer.clip_grad_norm(max_norm)) == pytest.approx(float(norm), rel=1e-4)
        optimizer.step()
        reference_optimizer.step()
    torch.testing.assert_close(model.state_dict(), reference_model.state_dict())


def test_load_state_dict_rejects_moments_of_other_size():
    stored = UmtAdam(AdamConfig(), nn.Linear(2, 2).parameters())
    stored.step()
    with pytest.raises(InputError, match="--reset-optimizer"):
        UmtAdam(AdamConfig(), nn.Linear(20, 20).parameters()).load_state_dict(stored.state_dict())
