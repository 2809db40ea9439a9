"""Show versions and the kernels in use, and check the kernels against PyTorch."""

import argparse
import logging
import platform
from importlib.metadata import version

from fairseq_umt.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds no arguments."""


def main(args: argparse.Namespace) -> int:
    """Prints the report. Returns 1 if the extension is missing or a kernel fails, else 0."""
    logging.basicConfig(level=logging.WARNING)  # importing fairseq would otherwise select DEBUG
    try:
        import fairseq
    except Exception as error:
        raise InputError(
            f"fairseq does not import ({error}); run `pip install .` in a new environment"
        ) from None
    import torch

    from fairseq_umt.ops import native
    from fairseq_umt.ops.device import select_device, select_dtype
    from fairseq_umt.ops.verification import verify_kernels

    print(f"Python {platform.python_version()}, fairseq {fairseq.__version__}")
    print(
        ", ".join(
            f"{name} {version(name)}"
            for name in ("fairseq-umt", "torch", "sentencepiece", "sacrebleu")
        )
    )
    module = native.load_extension()
    if module is None:
        return 1
    print(f"extension: {module.__file__}, built {'with' if module.has_cuda else 'without'} CUDA")
    is_healthy = True
    for device in dict.fromkeys([torch.device("cpu"), select_device()]):
        if device.type == "cuda":
            name = torch.cuda.get_device_name(device)
        else:
            name = f"{module.instructions}, {torch.get_num_threads()} threads"
        results = verify_kernels(device, use_cache=False)
        kernels = "native kernels" if results else "no kernels, so PyTorch references"
        print(f"{device} ({name}): {kernels}, {select_dtype(device)}")
        for kernel, failure in results.items():
            if failure is None:
                print(f"  {kernel}: ok")
            else:
                print(f"  {kernel}: FAILED ({failure}); its PyTorch reference runs instead")
                is_healthy = False
    return 0 if is_healthy else 1
