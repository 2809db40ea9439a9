"""Decides which kernels may run on a device, and launches them."""

import logging
import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from types import ModuleType

import torch
from torch import Tensor

from fairseq_umt.errors import InputError
from fairseq_umt.ops.loader import find_extension, import_extension

logger = logging.getLogger(__name__)

FLOAT_DTYPES = {torch.float32: "float32", torch.bfloat16: "bfloat16"}
_MIN_TENSOR_CORE_ARCHITECTURE = 80

launch_counts: Counter[str] = Counter()
_kernel_override: ContextVar[frozenset[str] | None] = ContextVar("kernel_override", default=None)
_verified_kernels: dict[torch.device, frozenset[str]] = {}
_verification_lock = threading.Lock()


@cache
def load_extension() -> ModuleType | None:
    """Returns the extension module, or None if there is no matching build."""
    binary = find_extension(Path(__file__).resolve().parents[1])
    return import_extension(binary) if binary else None


def require_extension(feature: str) -> ModuleType:
    """Returns the extension module, or raises an `InputError` that names `feature`."""
    if (module := load_extension()) is None:
        raise InputError(f"{feature} requires the native extension; `pip install .` builds it")
    return module


def select_device(device: torch.device) -> AbstractContextManager[object]:
    """Returns a context in which `device` is the current CUDA device; a no-op for the CPU."""
    return torch.cuda.device(device) if device.type == "cuda" else nullcontext()


def _resolve_index(device: torch.device) -> torch.device:
    if device.type == "cuda" and device.index is None:
        return torch.device("cuda", torch.cuda.current_device())
    return device


@cache
def list_built_kernels(device: torch.device) -> frozenset[str]:
    """Returns the names of the kernels that the build has code for on `device`, verified or not."""
    module = load_extension()
    if module is None or device.type not in ("cpu", "cuda"):
        return frozenset()
    if device.type == "cpu":
        return frozenset(module.cpu_kernels)
    if not module.has_cuda:
        logger.warning(
            "the CUDA kernels are not built; for full speed, run `pip install .` with nvcc on PATH"
        )
        return frozenset()
    with select_device(device):
        torch.cuda.synchronize()  # makes the device's context current for the extension's runtime
        architecture = module.get_cuda_architecture()
    if architecture == 0:
        logger.warning(
            "%s cannot load this build's CUDA kernels, so slower PyTorch code runs; run "
            "`pip install .` with FAIRSEQ_UMT_CUDA_ARCH=native and an nvcc that the driver "
            "supports",
            torch.cuda.get_device_name(device),
        )
        return frozenset()
    has_tensor_cores = architecture >= _MIN_TENSOR_CORE_ARCHITECTURE
    return frozenset(
        name
        for name in module.cuda_kernels
        if has_tensor_cores or not name.endswith("_tensor_cores")
    )


def _get_enabled_kernels(device: torch.device) -> frozenset[str]:
    if (override := _kernel_override.get()) is not None:
        return override
    device = _resolve_index(device)
    if device not in _verified_kernels:
        if device.type == "cuda" and torch.cuda.is_current_stream_capturing():
            return frozenset()  # verification synchronizes, which would invalidate the capture
        # Imported here because verification calls the ops, which import this module.
        from fairseq_umt.ops.verification import select_verified_kernels

        with _verification_lock:
            if device not in _verified_kernels:
                _verified_kernels[device] = select_verified_kernels(device)
    return _verified_kernels[device]


def can_launch(device: torch.device, *kernels: str) -> bool:
    """Returns whether all `kernels` are built for `device` and match their references there.

    The first call for a device verifies the kernels, or reads the cached results.
    """
    return _get_enabled_kernels(device).issuperset(kernels)


def are_all_kernels_enabled(device: torch.device) -> bool:
    """Returns whether `device` has kernels and all are enabled, which CUDA graphs require."""
    enabled = _get_enabled_kernels(device)
    return bool(enabled) and enabled == list_built_kernels(_resolve_index(device))


@contextmanager
def override_kernels(kernels: Iterable[str]) -> Iterator[None]:
    """Enables exactly `kernels` in this thread, without verification."""
    token = _kernel_override.set(frozenset(kernels))
    try:
        yield
    finally:
        _kernel_override.reset(token)


def use_references() -> AbstractContextManager[None]:
    """Returns a context in which every op runs its PyTorch reference."""
    return override_kernels([])


def retain_freed_memory() -> None:
    """Makes the process reuse freed memory instead of releasing it, which speeds up CPU batches."""
    if module := load_extension():
        module.retain_freed_memory()


def check_tensor(name: str, tensor: Tensor, dtype: torch.dtype, *shape: int | None) -> None:
    """Raises `ValueError` unless `tensor` has `dtype` and `shape`. None matches any size > 0."""
    sizes = tensor.shape
    if (
        tensor.dtype != dtype
        or len(sizes) != len(shape)
        or any(
            size == 0 if expected is None else size != expected
            for size, expected in zip(sizes, shape, strict=True)
        )
    ):
        expected_shape = ["*" if size is None else size for size in shape]
        raise ValueError(
            f"{name} must be {dtype} of shape {expected_shape}, not {tensor.dtype} of {list(sizes)}"
        )


def needs_gradient(*tensors: Tensor | None) -> bool:
    """Returns whether autograd would record an op on `tensors`."""
    return torch.is_grad_enabled() and any(x is not None and x.requires_grad for x in tensors)


def get_kernel_name(op: str, dtype: torch.dtype) -> str:
    """Returns the name of the kernel for `op` and `dtype`, which need not exist in the build."""
    return f"{op}_{FLOAT_DTYPES.get(dtype, dtype)}"


def launch(kernel: str, work_count: int, /, **parameters: Tensor | float) -> None:
    """Runs `kernel` for `work_count` work items on its tensors' device and current stream.

    `parameters` are the fields of the kernel's struct by name, with tensors for pointers.
    """
    tensors = {name: value for name, value in parameters.items() if isinstance(value, Tensor)}
    device = next(iter(tensors.values())).device
    for name, tensor in tensors.items():
        if not tensor.is_contiguous() or tensor.device != device:
            raise ValueError(
                f"{kernel}: {name} must be contiguous and on {device}, "
                f"but has strides {tensor.stride()} on {tensor.device}"
            )
        parameters[name] = tensor.data_ptr()
    is_cuda = device.type == "cuda"
    stream = torch.cuda.current_stream(device).cuda_stream if is_cuda else 0
    launch_config = work_count, torch.get_num_threads(), is_cuda, stream
    launch_counts[kernel] += 1
    with select_device(device):
        getattr(load_extension(), kernel)(launch_config, parameters)
