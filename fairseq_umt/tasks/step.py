"""The training step: every objective builds its batch, then one forward and backward pass."""

from collections.abc import Mapping
from typing import Any

import torch
from fairseq.criterions import FairseqCriterion
from fairseq.optim import FairseqOptimizer

from fairseq_umt.data.translation import Sample
from fairseq_umt.errors import InputError
from fairseq_umt.nn.cuda_graphs import CudaGraphRunner, TensorDict, can_capture_graph
from fairseq_umt.nn.transformer import Transformer
from fairseq_umt.ops import native
from fairseq_umt.optim.adam import UmtAdam
from fairseq_umt.training.objectives.batch import Objective
from fairseq_umt.training.objectives.schedule import WeightSchedule

Log = dict[str, Any]  # numbers and tensors that add up over batches and ranks


class TrainingStep:
    """Accumulates the gradient of the weighted mean token loss over all objectives.

    The gradient is thus continuous as a weight decays to 0, and sums exactly over ranks and
    accumulated batches.
    """

    def __init__(
        self,
        model: Transformer,
        criterion: FairseqCriterion,
        optimizer: FairseqOptimizer,
        objectives: Mapping[str, Objective],
        schedules: Mapping[str, WeightSchedule],
        seed: int,
        use_graphs: bool,
    ) -> None:
        native.retain_freed_memory()
        self._model, self._criterion = model, criterion
        self._objectives, self._schedules, self._seed = objectives, schedules, seed
        is_captured = (
            use_graphs and can_capture_graph(model.device) and isinstance(optimizer, UmtAdam)
        )
        self._run = (
            CudaGraphRunner(self._forward_and_backward)
            if is_captured
            else self._forward_and_backward
        )

    def __call__(self, sample: Sample, update: int, is_dummy: bool) -> tuple[float, Log]:
        """Accumulates gradients, unless `is_dummy`. Returns their denominator, and the log."""
        weights = {name: self._schedules[name](update) for name in sample["blocks"]}
        weights = {name: weight for name, weight in weights.items() if weight > 0}
        if not weights:
            raise InputError(f"no objective that has data has a weight above 0 at update {update}")
        inputs: TensorDict = {
            "seed": torch.tensor([self._seed % 2**31 << 32 | update]),
            "weights": torch.tensor([*weights.values()], dtype=torch.float32),
        }
        if is_dummy:
            inputs["weights"].zero_()
        inputs = {
            name: tensor.to(self._model.device, non_blocking=True)
            for name, tensor in inputs.items()
        }
        for name in weights:
            inputs |= {
                f"{name}/{field}": tensor for field, tensor in sample["blocks"][name].items()
            }

        # Read before the optimizer's step is queued, so that the host can work during that step.
        log: Log = {name: tensor.cpu() for name, tensor in self._run(inputs).items()}
        log["nsentences"], log["ntokens"] = map(
            sum, zip(*map(sample["sizes"].get, weights), strict=True)
        )
        denominator = sum(weight * sample["sizes"][name][1] for name, weight in weights.items())
        return 0.0 if is_dummy else denominator, log

    def _forward_and_backward(self, inputs: TensorDict) -> TensorDict:
        batches: dict[str, TensorDict] = {}
        for key, tensor in inputs.items():
            name, _, field = key.partition("/")
            if field:
                batches.setdefault(name, {})[field] = tensor
        outputs = {
            name: self._objectives[name](batch, inputs["seed"]) for name, batch in batches.items()
        }
        loss, sums = self._criterion(self._model, list(outputs.values()), inputs["weights"])
        loss.backward()
        log = {f"loss/{name}": values for name, values in zip(outputs, sums, strict=True)}
        return log | {
            f"{name}/{metric}": count
            for name, output in outputs.items()
            for metric, count in output.metrics.items()
        }
