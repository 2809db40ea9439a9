from statistics import mean

import pytest
import torch
from tensors import random_int, run_kernel_and_reference

from fairseq_umt.ops.margins import compute_batch_margins


def test_batch_margins_matches_definition_with_ties_and_small_groups(device, seed):
    batch_size, k = random_int(1, 300), random_int(1, 6)
    cosines = (torch.rand(batch_size, batch_size) * 20).round() / 25 + 0.1
    group_ids = torch.randint(1 + seed**3, (batch_size,))

    def compute_top_k_mean(values, row):
        return mean(sorted(values[group_ids == group_ids[row]].tolist())[-k:])

    expected = [
        2
        * float(cosines[row, row])
        / (compute_top_k_mean(cosines[row], row) + compute_top_k_mean(cosines[:, row], row))
        for row in range(batch_size)
    ]
    inputs = cosines.to(device), group_ids.to(device), k
    for actual in run_kernel_and_reference(lambda: compute_batch_margins(*inputs)):
        assert actual.tolist() == pytest.approx(expected, rel=1e-5)


def test_batch_margins_rejects_invalid_arguments():
    with pytest.raises(ValueError, match="cosines must be"):
        compute_batch_margins(torch.ones(3, 2), torch.zeros(3).long(), 2)
    with pytest.raises(ValueError, match="k must be"):
        compute_batch_margins(torch.ones(3, 3), torch.zeros(3).long(), 0)
