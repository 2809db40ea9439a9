"""Loads files written by `torch.save`, without running code from them."""

import pickle
from collections import OrderedDict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, BinaryIO

import torch
from torch import Tensor

_ZIP_SIGNATURE = b"PK\x03\x04"
_STORAGE_DTYPES = {
    "DoubleStorage": torch.float64,
    "FloatStorage": torch.float32,
    "HalfStorage": torch.float16,
    "BFloat16Storage": torch.bfloat16,
    "LongStorage": torch.int64,
    "IntStorage": torch.int32,
    "ShortStorage": torch.int16,
    "CharStorage": torch.int8,
    "ByteStorage": torch.uint8,
    "BoolStorage": torch.bool,
}
# fairseq stores its settings and training meters as objects, of which only the attributes are read.
_ATTRIBUTE_CLASSES = {
    "argparse.Namespace",
    "fairseq.meters.AverageMeter",
    "fairseq.meters.StopwatchMeter",
    "fairseq.meters.TimeMeter",
}


def load_torch_file(path: Path) -> dict[str, Any]:
    """Returns the dictionary in `path`, with its tensors on the CPU.

    The zip format is memory-mapped by PyTorch's safe loader. That loader rejects the format of
    PyTorch before 1.6, which is read by a restricted unpickler instead.

    Raises:
        pickle.UnpicklingError: The file is corrupt, or references an object that is not allowed.
    """
    with open(path, "rb") as stream:
        try:
            if stream.peek().startswith(_ZIP_SIGNATURE):
                content = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
            else:
                content = _load_legacy_format(stream, path.stat().st_size)
        except Exception as error:  # a corrupt pickle can raise any exception
            raise pickle.UnpicklingError(f"{path}: {error}") from error
    if not isinstance(content, dict):
        raise pickle.UnpicklingError(f"{path}: expected a dict, got {type(content).__name__}")
    return content


def _load_legacy_format(stream: BinaryIO, file_size: int) -> object:
    """Reads five pickles, then each storage as an 8-byte element count and its raw elements."""
    storages: dict[str, Tensor] = {}

    def load_pickle() -> Any:
        return _LegacyUnpickler(stream, storages, file_size).load()

    magic_number, _version, system = load_pickle(), load_pickle(), load_pickle()
    if magic_number != torch.serialization.MAGIC_NUMBER or not system["little_endian"]:
        raise pickle.UnpicklingError("not a little-endian PyTorch file")
    content, storage_keys = load_pickle(), load_pickle()
    if sorted(storage_keys) != sorted(storages):
        raise pickle.UnpicklingError("the storage keys differ from those that the tensors use")
    for key in storage_keys:
        storage = storages[key]
        element_count = int.from_bytes(stream.read(8), "little")
        byte_count = stream.readinto(storage.view(torch.uint8).numpy())  # type: ignore[attr-defined]
        if element_count != len(storage) or byte_count != storage.nbytes:
            raise pickle.UnpicklingError(f"storage {key} is truncated")
    return content


class _LegacyUnpickler(pickle.Unpickler):
    """Builds containers and tensors only. Adds each storage, still unfilled, to `storages`."""

    def __init__(self, stream: BinaryIO, storages: dict[str, Tensor], file_size: int) -> None:
        super().__init__(stream, encoding="utf-8")
        self._storages, self._remaining_bytes = storages, file_size

    def find_class(self, module: str, name: str) -> Any:
        # A pickle can set attributes on the result, so it is immutable or a new object.
        qualified_name = f"{module}.{name}"
        if qualified_name == "collections.OrderedDict":
            return OrderedDict
        if qualified_name in _ATTRIBUTE_CLASSES:
            return SimpleNamespace
        if module in ("torch", "torch.cuda") and name in _STORAGE_DTYPES:
            return _STORAGE_DTYPES[name]
        if module == "torch._utils" and name in _CONSTRUCTORS:
            return partial(_CONSTRUCTORS[name])
        raise pickle.UnpicklingError(f"{qualified_name} is not allowed")

    def persistent_load(self, persistent_id: Any) -> Tensor:
        _kind, dtype, key, _device, element_count, view = persistent_id
        if key not in self._storages:
            self._remaining_bytes -= element_count * dtype.itemsize
            if self._remaining_bytes < 0:
                raise pickle.UnpicklingError("the storages are larger than the file")
            self._storages[key] = torch.empty(element_count, dtype=dtype)
        _view_key, offset, length = view or (key, 0, element_count)
        return self._storages[key].narrow(0, offset, length)


def _build_tensor(
    storage: Tensor, offset: int, size: Sequence[int], stride: Sequence[int], *_autograd: object
) -> Tensor:
    return storage.as_strided(size, stride, storage.storage_offset() + offset)


def _unwrap_parameter(tensor: Tensor, *_autograd: object) -> Tensor:
    return tensor


_CONSTRUCTORS: dict[str, Callable[..., Tensor]] = {
    "_rebuild_tensor": _build_tensor,
    "_rebuild_tensor_v2": _build_tensor,
    "_rebuild_parameter": _unwrap_parameter,
}
