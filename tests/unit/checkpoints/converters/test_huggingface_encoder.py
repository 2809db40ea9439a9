import json
import shutil

import pytest
import torch
import transformers
from families import FAMILIES, assert_same_model, compute_outputs
from safetensors.torch import load_file, save_file

from fairseq_umt.checkpoints.checkpoint import Checkpoint
from fairseq_umt.checkpoints.loading import open_model
from fairseq_umt.data.symbols import UNK
from fairseq_umt.errors import InputError


@pytest.fixture
def lines(text):
    return [*(text / "test.avo").read_text().splitlines()[:2], "Lí ☃ ru, mu!"]


@pytest.mark.parametrize("family", FAMILIES)
def test_import_encoder_matches_transformers(hugging_face, family, lines, device, tmp_path):
    open_model(hugging_face(family)).save(tmp_path / "imported")
    assert_same_model(Checkpoint.open(tmp_path / "imported"), hugging_face(family), lines, device)


@pytest.mark.parametrize("family", FAMILIES[:3])
def test_encode_never_yields_special_tokens(hugging_face, family):
    vocabulary = open_model(hugging_face(family)).metadata.vocabulary
    (ids,) = vocabulary.encode(["<mask> </s> <pad> <s> [MASK] [SEP] <special1>"])
    assert min(ids) >= UNK
    assert vocabulary.mask_id not in ids


def copy_modified_model(source, directory, change_weights=lambda weights: None, **config):
    shutil.copytree(source, directory)
    weights = load_file(directory / "model.safetensors")
    change_weights(weights)
    save_file(
        {name: weight.clone() for name, weight in weights.items()}, directory / "model.safetensors"
    )
    (directory / "config.json").write_text(
        json.dumps(json.loads((directory / "config.json").read_text()) | config)
    )
    return directory


@pytest.mark.parametrize(
    ("change", "config", "message"),
    [
        (
            lambda w: w.pop("bert.encoder.layer.1.output.dense.bias"),
            {},
            "lacks 1 .* bert.encoder.layer.1.output.dense.bias",
        ),
        (lambda w: w.pop("cls.predictions.bias"), {}, "lacks 1 .* cls.predictions.bias"),
        (
            lambda w: w.update({"bert.adapter.weight": torch.ones(1)}),
            {},
            "unused, such as bert.adapter.weight",
        ),
        (
            lambda w: w.update({"cls.predictions.decoder.weight": torch.ones(1)}),
            {},
            "unused, such as cls.predictions.decoder",
        ),
        (len, {"num_hidden_layers": 2}, "16 weights that would go unused"),
        (len, {"intermediate_size": 64}, "do not fit its config"),
        (len, {"position_embedding_type": "relative_key"}, "relative_key is not supported"),
        (
            len,
            {"model_type": "gpt2"},
            "is a gpt2 model; give one of the families xlm-roberta, bert, xlm",
        ),
    ],
)
def test_import_encoder_rejects_unsupported_model(hugging_face, tmp_path, change, config, message):
    with pytest.raises(InputError, match=message):
        open_model(copy_modified_model(hugging_face("bert"), tmp_path / "model", change, **config))


def test_import_encoder_reads_legacy_keys_and_headless_model(hugging_face, lines, tmp_path):
    source = hugging_face("bert")
    old, bare = (copy_modified_model(source, tmp_path / name) for name in ("old", "bare"))
    weights = load_file(source / "model.safetensors")
    torch.save(
        {
            name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): w
            for name, w in weights.items()
        },
        old / "pytorch_model.bin",
    )
    (old / "model.safetensors").unlink()
    transformers.AutoModel.from_pretrained(source).save_pretrained(bare)
    expected, *actual = (
        next(compute_outputs(open_model(directory), lines))[0] for directory in (source, old, bare)
    )
    assert all(torch.equal(states, expected) for states in actual)
