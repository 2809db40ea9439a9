"""Replays a function as a CUDA graph."""

from collections.abc import Callable, Hashable
from typing import NamedTuple

import torch
from torch import Tensor

from fairseq_umt.ops import native

TensorDict = dict[str, Tensor]


class _Capture(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: TensorDict
    outputs: TensorDict


def can_capture_graph(device: torch.device) -> bool:
    """Whether `device` is a GPU with every kernel enabled; reference ops may synchronize."""
    return device.type == "cuda" and native.are_all_kernels_enabled(device)


class CudaGraphRunner:
    """Captures one graph for each set of input names and shapes, in a shared memory pool.

    `function` must not synchronize with the host, and any tensor that it reads besides its inputs
    must keep its address.
    """

    def __init__(self, function: Callable[[TensorDict], TensorDict]) -> None:
        self._function = function
        self._captures: dict[Hashable, _Capture] = {}
        self._pool = torch.cuda.graph_pool_handle()
        self._seen_names: set[tuple[str, ...]] = set()

    def __call__(self, inputs: TensorDict) -> TensorDict:
        # Libraries initialize on first use, which cannot be captured.
        if tuple(inputs) not in self._seen_names:
            outputs = self._function(inputs)
            self._seen_names.add(tuple(inputs))  # not after an out-of-memory error
            return outputs
        key = tuple((name, tensor.shape) for name, tensor in inputs.items())
        if key not in self._captures:
            self._captures[key] = self._capture(inputs)
        capture = self._captures[key]
        for name, tensor in inputs.items():
            capture.inputs[name].copy_(tensor)
        capture.graph.replay()
        return {name: tensor.clone() for name, tensor in capture.outputs.items()}

    def _capture(self, inputs: TensorDict) -> _Capture:
        static_inputs = {name: tensor.clone() for name, tensor in inputs.items()}
        if not self._captures:  # a failed first capture releases its pool, which is not reusable
            self._pool = torch.cuda.graph_pool_handle()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, self._pool, capture_error_mode="thread_local"):
            outputs = self._function(static_inputs)
        return _Capture(graph, static_inputs, outputs)
