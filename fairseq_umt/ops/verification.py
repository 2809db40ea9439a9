"""Compares each kernel with its PyTorch reference, once per build and device model."""

import hashlib
import json
import logging
import math
import os
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import torch
from torch import Tensor

from fairseq_umt.errors import InputError
from fairseq_umt.ops import native
from fairseq_umt.ops.kernel_checks import KERNEL_CHECKS, InputSampler
from fairseq_umt.storage.atomic import atomic_write

logger = logging.getLogger(__name__)

# Maps a kernel's name to the reason for its failure, or to None if it passed.
KernelResults = dict[str, str | None]

# Relative to the norm of a whole output tensor. float32 allows for TF32 matrix products.
_TOLERANCES = {torch.float32: 1e-3, torch.bfloat16: 3e-2}


def select_verified_kernels(device: torch.device) -> frozenset[str]:
    """Returns the kernels that passed on `device`, and logs a warning for each that failed."""
    results = verify_kernels(device)
    for kernel, failure in results.items():
        if failure is not None:
            logger.warning(
                "kernel %s failed verification on %s (%s), so its slower PyTorch reference runs "
                "and CUDA graphs are disabled; `fairseq-umt doctor` repeats the verification",
                kernel,
                device,
                failure,
            )
    return frozenset(kernel for kernel, failure in results.items() if failure is None)


def verify_kernels(device: torch.device, use_cache: bool = True) -> KernelResults:
    """Returns the result of each kernel that is built for `device`, and updates the cache."""
    built_kernels = native.list_built_kernels(device)
    if not built_kernels:
        return {}
    cache_path = _get_cache_path(device)
    cached = _read_cache(cache_path) if use_cache else {}
    results = {kernel: cached[kernel] for kernel in cached if kernel in built_kernels}
    if results.keys() == built_kernels:
        return results
    # A new thread has none of the caller's thread-local state: grad and inference modes,
    # autocast, saved-tensor hooks, the default device and the current stream.
    with ThreadPoolExecutor(max_workers=1) as executor:
        return executor.submit(_run_missing_checks, device, results, cache_path).result()


def _run_missing_checks(
    device: torch.device, cached: KernelResults, cache_path: Path
) -> KernelResults:
    results, built_kernels = dict(cached), native.list_built_kernels(device)
    with native.select_device(device), torch.autograd.set_multithreading_enabled(False):
        _synchronize(device)  # an error of the caller's must not be attributed to a kernel
        try:
            for kernel in KERNEL_CHECKS:
                if kernel in built_kernels and kernel not in results:
                    passed = [name for name, failure in results.items() if failure is None]
                    results[kernel] = _run_check(kernel, passed, device)
                    _require_usable_device(device, kernel)
        finally:
            with suppress(OSError, InputError), atomic_write(cache_path) as temp_path:
                temp_path.write_text(json.dumps(results, indent=1))
    return results


def _run_check(kernel: str, passed_kernels: list[str], device: torch.device) -> str | None:
    """Returns the reason why `kernel` fails, or None. No other unverified kernel is enabled."""
    check = KERNEL_CHECKS[kernel]
    previous_launch_count = native.launch_counts[kernel]
    try:
        with native.use_references():
            expected = [x.detach().cpu() for x in check.run(InputSampler(device, check.dtype))]
        with native.override_kernels([*passed_kernels, kernel]):
            actual = [x.detach().cpu() for x in check.run(InputSampler(device, check.dtype))]
    except RuntimeError as error:
        if re.search("out of memory|ALLOC_FAILED|can't allocate memory", str(error)):
            raise  # transient, so it must not be cached
        return str(error).partition("\n")[0]
    if native.launch_counts[kernel] == previous_launch_count:
        return "not launched, because it depends on a kernel that failed"
    for index, (output, reference) in enumerate(zip(actual, expected, strict=True)):
        if difference := _describe_difference(output, reference, _TOLERANCES[check.dtype]):
            return f"output {index} differs from the reference: {difference}"
    return None


def _describe_difference(actual: Tensor, expected: Tensor, tolerance: float) -> str | None:
    if not expected.is_floating_point():
        mismatch_count = int((actual != expected).sum())
        return f"{mismatch_count} of {expected.numel()} values" if mismatch_count else None
    # The 2-norm detects a small error in many values, the maximum norm a large error in one.
    for order, limit in (2, tolerance), (math.inf, 2 * tolerance):
        error = torch.linalg.vector_norm(actual.double() - expected.double(), order)
        scale = torch.linalg.vector_norm(expected.double(), order)
        if not error <= limit * scale:  # also true for NaN
            return f"relative error {float(error / scale):.2g} exceeds {limit}"
    return None


def _synchronize(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)


def _require_usable_device(device: torch.device, kernel: str) -> None:
    """Raises after an error, such as an illegal address, that invalidates the CUDA context."""
    try:
        _synchronize(device)
    except RuntimeError as error:
        raise InputError(
            f"kernel {kernel} caused an unrecoverable error on {device} during verification; "
            "run the command again to use its PyTorch reference"
        ) from error


def _get_cache_path(device: torch.device) -> Path:
    module = native.require_extension("kernel verification")
    if device.type == "cuda":
        model = f"{torch.cuda.get_device_name(device)} {torch.cuda.get_device_capability(device)}"
    else:
        model = module.instructions
    digest = hashlib.sha256(Path(str(module.__file__)).read_bytes())
    digest.update(f"{model} {torch.__version__}".encode())
    cache_home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(cache_home, "fairseq-umt", "kernels", f"{digest.hexdigest()[:32]}.json")


def _read_cache(path: Path) -> KernelResults:
    try:
        return dict(json.loads(path.read_text()))
    except (OSError, TypeError, ValueError):
        return {}
