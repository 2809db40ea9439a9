import json
import shutil

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from fairseq_umt.checkpoints.converters.hub import read_weights
from fairseq_umt.errors import InputError

BIAS = "cls.predictions.bias"


@pytest.fixture
def directory(hugging_face, tmp_path):
    return shutil.copytree(hugging_face("bert"), tmp_path / "model")


def write_index(path, weight_map):
    path.write_text(json.dumps({"metadata": {}, "weight_map": weight_map}))


@pytest.mark.parametrize("layout", ["single", "sharded", "bin", "sharded bin", "explicit"])
def test_read_weights_reads_same_files_as_transformers(directory, layout):
    weights = load_file(directory / "model.safetensors")
    stale = {key: tensor + 1 for key, tensor in weights.items()}
    for name in ("model_old.safetensors", "model-00003-of-00003.safetensors"):
        save_file(stale, directory / name)
    for name in ("pytorch_model_old.bin", "pytorch_model.bin"):
        torch.save(stale, directory / name)

    if layout == "explicit":
        config = json.loads((directory / "config.json").read_text())
        config["transformers_weights"] = "chosen.safetensors"
        (directory / "config.json").write_text(json.dumps(config))
        save_file(weights, directory / "chosen.safetensors")
        save_file(stale, directory / "model.safetensors")
    elif layout != "single":
        (directory / "model.safetensors").unlink()
    if layout == "bin":
        torch.save(weights, directory / "pytorch_model.bin")
    elif layout.startswith("sharded"):
        stem, suffix, save = "model", ".safetensors", save_file
        if layout == "sharded bin":
            stem, suffix, save = "pytorch_model", ".bin", torch.save
            (directory / "pytorch_model.bin").unlink()
        weight_map = {key: f"part-{index % 2}{suffix}" for index, key in enumerate(weights)}
        for name in set(weight_map.values()):
            save(
                {key: weights[key] for key in weights if weight_map[key] == name}, directory / name
            )
        write_index(directory / f"{stem}{suffix}.index.json", weight_map)

    loaded = read_weights(str(directory))
    torch.testing.assert_close(loaded, weights, atol=0, rtol=0)
    reference = transformers.AutoModelForMaskedLM.from_pretrained(directory).state_dict()
    assert torch.equal(loaded[BIAS], reference[BIAS])


def test_read_weights_reads_legacy_format(directory):
    weights = load_file(directory / "model.safetensors")
    torch.save(weights, directory / "pytorch_model.bin", _use_new_zipfile_serialization=False)
    (directory / "model.safetensors").unlink()
    torch.testing.assert_close(read_weights(str(directory)), weights, atol=0, rtol=0)


@pytest.mark.parametrize(
    ("weight_map", "message"),
    [
        (None, "has no weight file; expected one of model.safetensors"),
        ({}, "has no weight_map"),
        ({BIAS: "absent.safetensors"}, "absent.safetensors is missing"),
        ({BIAS: "../model/model_old.safetensors"}, "must be a path inside the model directory"),
    ],
)
def test_read_weights_rejects_incomplete_directory(directory, weight_map, message):
    (directory / "model.safetensors").rename(directory / "model_old.safetensors")
    if weight_map is not None:
        write_index(directory / "model.safetensors.index.json", weight_map)
    with pytest.raises(InputError, match=message):
        read_weights(str(directory))
