import argparse
import pickle
import random
from collections import OrderedDict
from pathlib import Path

import pytest
import torch

from fairseq_umt.checkpoints.torch_files import load_torch_file


def save_legacy(content, path):
    torch.save(content, path, _use_new_zipfile_serialization=False)
    return path


@pytest.mark.parametrize(
    "dtype", [torch.float32, torch.float16, torch.bfloat16, torch.int64, torch.bool]
)
def test_load_torch_file_reads_legacy_tensors_and_views(tmp_path, dtype):
    matrix = (5 * torch.randn(4, 6)).to(dtype)
    expected = OrderedDict(
        matrix=matrix,
        tied=matrix,
        view=matrix[1:, 2::2].T,
        scalar=matrix[2, 3].clone(),
        empty=matrix.new_empty(0, 3),
        parameter=torch.nn.Parameter(matrix + matrix, requires_grad=False),
    )
    expected._metadata = {"": {"version": 1}}  # as `state_dict` sets it
    loaded = load_torch_file(save_legacy(expected, tmp_path / "weights.bin"))
    torch.testing.assert_close(loaded, expected, atol=0, rtol=0)


def test_load_torch_file_reads_legacy_fairseq_settings(tmp_path):
    state = {"args": argparse.Namespace(arch="transformer", lr=[0.25])}
    loaded = load_torch_file(save_legacy(state, tmp_path / "model.pt"))
    assert vars(loaded["args"]) == {"arch": "transformer", "lr": [0.25]}


class FileCreator:
    """Creates `path` when it is unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize("save", [save_legacy, torch.save])
def test_load_torch_file_rejects_pickled_code(tmp_path, save):
    path, marker = tmp_path / "weights.bin", tmp_path / "marker"
    save({"weight": FileCreator(marker)}, path)
    with pytest.raises(pickle.UnpicklingError):
        load_torch_file(path)
    assert not marker.exists()
    torch.load(path, weights_only=False)
    assert marker.exists()


def test_load_torch_file_rejects_truncated_legacy_file(tmp_path):
    path = save_legacy({"a": torch.ones(20), "b": torch.ones(3)}, tmp_path / "weights.bin")
    content = path.read_bytes()
    for length in [0, len(content) - 1, *random.sample(range(len(content)), 50)]:
        path.write_bytes(content[:length])
        with pytest.raises(pickle.UnpicklingError):
            load_torch_file(path)
