"""Selects the device and the dtype of matrix products."""

import torch

from fairseq_umt.errors import require_choice
from fairseq_umt.ops import native

PRECISIONS = ("auto", "bf16", "fp32")


def select_device(cpu: bool = False) -> torch.device:
    """Returns the GPU if there is one and `cpu` is not set, or else the CPU."""
    return torch.device("cuda" if torch.cuda.is_available() and not cpu else "cpu")


def select_dtype(device: torch.device, precision: str = "auto") -> torch.dtype:
    """Returns the dtype for `precision`; `auto` is bfloat16 if `device` supports it natively."""
    require_choice("precision", precision, PRECISIONS)
    if precision != "auto":
        use_bfloat16 = precision == "bf16"
    elif device.type == "cuda":
        use_bfloat16 = torch.cuda.get_device_capability(device)[0] >= 8
    else:
        use_bfloat16 = getattr(native.load_extension(), "has_bfloat16", False)
    return torch.bfloat16 if use_bfloat16 else torch.float32
