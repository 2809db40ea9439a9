from types import SimpleNamespace

import pytest
import torch
from conftest import needs_gpu
from tensors import assert_close, build_tiny_model, sample_sentences

from fairseq_umt.criterions.translation import UmtTranslationCriterion
from fairseq_umt.data.translation import build_sample
from fairseq_umt.generation.greedy import LengthLimit
from fairseq_umt.ops.noise import NoiseConfig
from fairseq_umt.optim.adam import AdamConfig, UmtAdam
from fairseq_umt.tasks.step import TrainingStep
from fairseq_umt.training.inference_model import InferenceModel
from fairseq_umt.training.objectives.back_translation import BackTranslation
from fairseq_umt.training.objectives.denoising import Denoising
from fairseq_umt.training.objectives.schedule import WeightSchedule


class StepRunner:
    def __init__(self, device, denoising="0.5", use_graphs=False):
        torch.manual_seed(0)
        self.model = build_tiny_model().train().to(device)
        self.optimizer = UmtAdam(AdamConfig(), self.model.parameters())
        token_counts = torch.ones(2, 40, device=device)
        objectives = {
            "denoising": Denoising(NoiseConfig(), token_counts.bool()),
            "back_translation": BackTranslation(
                InferenceModel(self.model, token_counts), LengthLimit(1, 2), temperature=1
            ),
        }
        schedules = {
            "denoising": WeightSchedule(denoising),
            "back_translation": WeightSchedule("1"),
        }
        criterion = UmtTranslationCriterion(SimpleNamespace(), 0.1)
        self.step = TrainingStep(
            self.model, criterion, self.optimizer, objectives, schedules, 1, use_graphs
        )

    def compute_gradient(self, batches, update=0, is_dummy=False):
        self.optimizer.zero_grad()
        size = 0
        for batch in batches:
            sample = build_sample({"denoising": batch, "back_translation": batch})
            for tensors in sample["blocks"].values():
                tensors |= {name: tensor.to(self.model.device) for name, tensor in tensors.items()}
            size += self.step(sample, update, is_dummy)[0]
        return torch.cat([parameter.grad.flatten() for parameter in self.model.parameters()]) / (
            size or 1
        )


def sample_batch(batch_size, seq_len):
    tensors = {
        "target": sample_sentences(batch_size, seq_len, 40),
        "ids": torch.arange(batch_size),
        "languages": torch.randint(2, (batch_size, 2)),
    }
    return {name: tensor.numpy() for name, tensor in tensors.items()}


def test_step_accumulation_matches_large_batch(device):
    batch, runner = sample_batch(16, 9), StepRunner(device)
    quarters = [
        {name: array[start : start + 4] for name, array in batch.items()}
        for start in range(0, 16, 4)
    ]
    assert_close(
        [runner.compute_gradient(quarters)], [runner.compute_gradient([batch])], torch.float32
    )


def test_step_accumulation_in_bf16_matches_fp32(device):
    batches, gradients = [sample_batch(4, 9) for _ in range(16)], []
    for precision in (torch.bfloat16, torch.float32):
        runner = StepRunner(device)  # its back-translations stay in fp32, and so are the same
        runner.model.precision = precision
        gradients.append([runner.compute_gradient(batches)])
    assert_close(*gradients, torch.bfloat16)


def test_step_resamples_noise_at_each_update(device):
    batch, runner = sample_batch(16, 9), StepRunner(device)
    first = runner.compute_gradient([batch], update=0)
    assert (first - runner.compute_gradient([batch], update=1)).norm() > 0.1 * first.norm()


def test_step_gradient_is_continuous_at_zero_weight(device):
    batch = sample_batch(8, 9)
    near_zero, zero = (
        StepRunner(device, denoising).compute_gradient([batch]) for denoising in ("0.000001", "0")
    )
    assert_close([near_zero], [zero], torch.float32)


def test_step_with_dummy_batch_has_zero_gradient(device):
    assert not StepRunner(device).compute_gradient([sample_batch(4, 6)], is_dummy=True).any()


@needs_gpu
@pytest.mark.parametrize("denoising", ["0:1,8:0.2", "0:1,5:0"])
def test_step_with_cuda_graphs_matches_eager(denoising):
    eager, graphed = (StepRunner("cuda", denoising, use_graphs) for use_graphs in (False, True))
    for update in range(10):
        batches = [sample_batch(*shape) for shape in ((8, 9), (5, 14 + update % 2))]
        assert_close(
            [graphed.compute_gradient(batches, update)],
            [eager.compute_gradient(batches, update)],
            torch.float32,
        )
        eager.optimizer.set_lr(0.01)
        eager.optimizer.step()
        graphed.model.load_state_dict(eager.model.state_dict())
