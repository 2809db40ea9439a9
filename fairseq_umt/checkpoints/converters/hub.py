"""The files of a Hugging Face model, in a directory or on the hub."""

import json
import os
import pickle
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import huggingface_hub
import safetensors.torch
import torch

from fairseq_umt.checkpoints.torch_files import load_torch_file
from fairseq_umt.errors import InputError

CONFIG_FILE = "config.json"
_INDEX_SUFFIX = ".index.json"
# In the order in which transformers looks for them. Only the first that exists is read.
_WEIGHT_FILES = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
_TOKENIZER_FILES = (
    "tokenizer*.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "vocab.*",
    "merges.txt",
    "*.model",
)


def fetch_model_files(name: str, *patterns: str) -> Path:
    """Returns a local directory with the files of model `name` that match `patterns`."""
    if Path(name).is_dir():
        return Path(name)
    try:
        return Path(huggingface_hub.snapshot_download(name, allow_patterns=list(patterns)))
    except Exception as error:  # the types depend on the hub version and its HTTP client
        cause = str(error).strip().splitlines()[0]
        raise InputError(
            f"no such file or directory, and the hub download failed ({cause})"
        ) from None


def fetch_subdirectory(name: str, subdirectory: str) -> str:
    """Returns the name of the model in `subdirectory` of `name`, which is `name` if it is empty."""
    return str(_fetch_files(name, [f"{subdirectory}/*"])[0].parent) if subdirectory else name


def read_json(path: Path, expected_type: type = dict) -> Any:
    """Parses the JSON file `path`, or raises `InputError`."""
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError):
        raise InputError(f"has no readable {path.name}") from None
    if not isinstance(content, expected_type):
        raise InputError(
            f"{path.name} must hold a {expected_type.__name__}, got {type(content).__name__}"
        )
    return content


def write_json(path: Path, content: object) -> None:
    """Writes `content` to the JSON file `path`."""
    path.write_text(json.dumps(content, indent=1))


def read_config(name: str) -> dict[str, Any]:
    """Returns the content of the model's `config.json`."""
    return read_json(fetch_model_files(name, CONFIG_FILE) / CONFIG_FILE)


def read_weights(name: str) -> dict[str, torch.Tensor]:
    """Returns the model's tensors, from exactly the files that transformers would read."""
    explicit_name = read_config(name).get("transformers_weights")
    candidates = [explicit_name] if explicit_name else _WEIGHT_FILES
    for file_name in candidates:
        (path,) = _fetch_files(name, [file_name])
        if path.is_file():
            is_index = file_name.endswith(_INDEX_SUFFIX)
            paths = _fetch_files(name, _read_shard_names(path)) if is_index else [path]
            return {key: tensor for path in paths for key, tensor in _read_tensors(path).items()}
    raise InputError(f"has no weight file; expected one of {', '.join(candidates)}")


def require_relative_path(path: object) -> None:
    """Raises `InputError` unless `path`, which a model's file names, is inside its directory."""
    if not isinstance(path, str) or os.path.isabs(path) or ".." in Path(path).parts:
        raise InputError(f"{path!r} must be a path inside the model directory")


def _fetch_files(name: str, file_names: Sequence[str]) -> list[Path]:
    for file_name in file_names:
        require_relative_path(file_name)
    directory = fetch_model_files(name, *file_names)
    return [directory / file_name for file_name in file_names]


def _read_shard_names(index_path: Path) -> list[str]:
    weight_map = read_json(index_path).get("weight_map")
    if not weight_map or not isinstance(weight_map, dict):
        raise InputError(f"{index_path.name} has no weight_map")
    return sorted({str(file_name) for file_name in weight_map.values()})


def _read_tensors(path: Path) -> dict[str, torch.Tensor]:
    try:
        if path.suffix == ".safetensors":
            return safetensors.torch.load_file(path)
        return load_torch_file(path)
    except FileNotFoundError:
        raise InputError(f"weight file {path.name} is missing") from None
    except (safetensors.SafetensorError, RuntimeError, pickle.UnpicklingError):
        raise InputError(f"{path.name} is damaged, or holds more than weights") from None


def read_tokenizer(name: str) -> Any:
    """Returns the transformers tokenizer of model `name`, without running remote code."""
    import transformers  # takes seconds

    try:
        return transformers.AutoTokenizer.from_pretrained(
            fetch_model_files(name, *_TOKENIZER_FILES), trust_remote_code=False
        )
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"its tokenizer cannot be read ({str(error).splitlines()[0]})") from None
