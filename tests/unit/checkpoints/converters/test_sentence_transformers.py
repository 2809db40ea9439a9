"""Imported sentence-transformers models, compared with `SentenceTransformer.encode`."""

import json
import shutil

import numpy as np
import pytest
import torch
from families import compute_reference_outputs
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules

import fairseq_umt
from fairseq_umt.checkpoints.converters.huggingface_export import export_huggingface
from fairseq_umt.checkpoints.loading import open_model
from fairseq_umt.checkpoints.sentence_head import POOLING_MODES
from fairseq_umt.checkpoints.trimming import trim_vocabulary
from fairseq_umt.embeddings.sentence.loading import load_embedder
from fairseq_umt.errors import InputError
from fairseq_umt.mining.corpus import MiningCorpus
from fairseq_umt.pipelines import adapt

PROMPTS = {"prompts": {"query": "ve to: ", "document": "na "}, "default_prompt_name": "query"}


@pytest.fixture(scope="module")
def lines(text):
    sentences = (text / "test.avo").read_text().splitlines()[:3]
    return [*sentences, sentences[0].upper(), "", " ve\xadto  ne\u0301 ", "ve to " * 40]


@pytest.fixture(scope="module")
def models(hugging_face, tmp_path_factory):
    """The directories of models that together use every supported setting."""

    def save(family, head, encoder_options=None, **options):
        encoder = modules.Transformer(str(hugging_face(family)), **encoder_options or {})
        directory = tmp_path_factory.mktemp("sentence-transformer")
        model = SentenceTransformer(modules=[encoder, *head], device="cpu", **options)
        model.save(str(directory), create_model_card=False)
        return directory

    directories = {
        "dense": save(
            "bert",
            [modules.Pooling(32, "cls"), modules.Dense(32, 20), modules.Normalize()],
            {"max_seq_length": 24},
        ),
        "prompt": save("xlm-roberta", [modules.Pooling(32)], {"max_seq_length": 40}, **PROMPTS),
        "excluded prompt": save(
            "bert",
            [
                modules.Pooling(32, POOLING_MODES, include_prompt=False),
                modules.Normalize(),
                modules.Dropout(0.5),
                modules.Dense(192, 16, bias=False, activation_function=torch.nn.GELU()),
            ],
            truncate_dim=12,
            **PROMPTS,
        ),
    }
    # The layout of the first releases: an encoder subdirectory, and a flag for each pooling mode.
    legacy = directories["legacy"] = tmp_path_factory.mktemp("legacy")
    shutil.copytree(hugging_face("bert"), legacy / "0_Transformer")
    (legacy / "1_Pooling").mkdir()
    files = {
        "0_Transformer/sentence_bert_config.json": {"max_seq_length": 16, "do_lower_case": True},
        "1_Pooling/config.json": {"word_embedding_dimension": 32, "pooling_mode_max_tokens": True},
        "modules.json": [
            {
                "name": kind,
                "path": f"{index}_{kind}",
                "type": f"sentence_transformers.models.{kind}",
            }
            for index, kind in enumerate(["Transformer", "Pooling"])
        ],
    }
    for name, content in files.items():
        (legacy / name).write_text(json.dumps(content))
    return directories


def encode_reference(directory, lines):
    return SentenceTransformer(str(directory), device="cpu").encode(lines)


@pytest.mark.parametrize("name", ["dense", "prompt", "excluded prompt", "legacy"])
def test_embed_matches_sentence_transformers(models, name, lines, device):
    embedder = load_embedder(models[name], precision="fp32", cpu=device.type == "cpu")
    np.testing.assert_allclose(embedder(lines), encode_reference(models[name], lines), atol=1e-4)


@pytest.mark.parametrize("name", ["dense", "prompt", "excluded prompt", "legacy"])
def test_import_trim_and_export_keep_vectors(models, name, lines, tmp_path):
    expected = encode_reference(models[name], lines)
    trim_vocabulary(open_model(models[name]), lines).save(tmp_path / "imported")
    export_huggingface(open_model(tmp_path / "imported"), tmp_path / "exported")
    np.testing.assert_allclose(encode_reference(tmp_path / "exported", lines), expected, atol=1e-4)
    for directory in ("imported", "exported"):
        actual = load_embedder(tmp_path / directory, precision="fp32")(lines)
        np.testing.assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.parametrize(("layer", "pooling"), [(1, None), (None, "mean"), (3, "max")])
def test_explicit_layer_or_pooling_bypasses_head(models, hugging_face, lines, layer, pooling):
    embedder = load_embedder(
        models["excluded prompt"], layer=layer, pooling=pooling, precision="fp32"
    )
    states = compute_reference_outputs(hugging_face("bert"), lines[0])[1][layer or 3].numpy()
    expected = states.max(axis=0) if pooling == "max" else states.mean(axis=0)
    np.testing.assert_allclose(embedder(lines[:1])[0], expected, atol=1e-4)


def test_commands_use_head_by_default(command, models, text, tmp_path):
    model, paths = models["dense"], [tmp_path / "source", tmp_path / "target"]
    sides = [(text / f"test.{name}").read_text().splitlines()[:30] for name in ("avo", "ulmi")]
    sides[0][0] = "ve\x85to na"  # normalization changes its tokens
    for path, side in zip(paths, sides, strict=True):
        path.write_text("".join(f"{line}\n" for line in side))
    sources, targets = (encode_reference(model, side) for side in sides)
    cosines, flags = sources @ targets.T, ["--model", model, "--precision", "fp32"]

    command("embed", paths[0], *flags, "--out", "x.npy")
    np.testing.assert_allclose(np.load("x.npy"), sources, atol=1e-4)
    np.testing.assert_allclose(fairseq_umt.embed(sides[0], model), sources, atol=0.05)
    for subcommand, options, expected in (
        ("score", [], cosines.diagonal()),
        ("mine", ["--retrieval", "forward"], np.sort(cosines.max(axis=1))[::-1]),
    ):
        command(subcommand, *paths, *flags, *options, "--margin", "absolute", "--out", subcommand)
        rows = (tmp_path / subcommand).read_text().splitlines()
        assert [float(row.split("\t")[0]) for row in rows] == pytest.approx(expected, abs=1e-5)
    _, row, _ = command("evaluate", "matching", *paths, *flags).splitlines()
    accuracies = [100 * np.mean(cosines.argmax(axis) == np.arange(30)) for axis in (1, 0)]
    assert [*map(float, row.split()[:3])] == pytest.approx([3, *accuracies], abs=0.05)


@pytest.mark.parametrize("layer", [None, 2])
def test_adapt_keeps_head_unless_layer_is_given(
    models, text, lines, tmp_path, monkeypatch, caplog, layer
):
    configs = []

    def skip_training(_data, directory, config, _progress):
        configs.append(config)
        open_model(config.pretrained).write(directory / "checkpoint_last.pt")

    monkeypatch.setattr(adapt, "train_model", skip_training)
    corpora = [MiningCorpus.read(text / f"test.{name}") for name in ("avo", "ulmi")]
    model = models["dense"]
    path = adapt.adapt_encoder(corpora, [], adapt.AdaptConfig(str(model), layer), tmp_path / "run")
    assert [config.matching_layer for config in configs] == [layer]
    assert ("encoder.2" in configs[0].frozen_modules) == (layer == 2)
    assert ("modules are replaced" in caplog.text) == (layer == 2)
    expected = load_embedder(model, layer=layer, precision="fp32")(lines)
    np.testing.assert_allclose(load_embedder(path, precision="fp32")(lines), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("file_name", "change", "message"),
    [
        ("modules.json", {"type": "sentence_transformers.models.LSTM"}, "got .*Dense, LSTM"),
        ("modules.json", {"type": "custom.Normalize"}, "got .*Dense, custom.Normalize"),
        ("modules.json", {"path": "../other"}, "must be a path inside the model directory"),
        ("1_Pooling/config.json", {"pooling_mode": "median"}, "pooling_mode .* got 'median'"),
        ("2_Dense/config.json", {"activation_function": "custom.Tanh"}, "got 'custom.Tanh'"),
        ("2_Dense/config.json", {"use_residual": True}, "use_residual=True is not supported"),
        ("2_Dense/config.json", {"out_features": 21}, "Dense module must have the weights"),
        ("sentence_bert_config.json", {"tokenizer_args": {"a": 1}}, "tokenizer_args=.* not supp"),
        ("config_sentence_transformers.json", {"default_prompt_name": "x"}, "got 'x'"),
    ],
)
def test_import_rejects_unsupported_module(models, tmp_path, file_name, change, message):
    directory = shutil.copytree(models["dense"], tmp_path / "model")
    content = json.loads((directory / file_name).read_text())
    (content[-1] if isinstance(content, list) else content).update(change)
    (directory / file_name).write_text(json.dumps(content))
    with pytest.raises(InputError, match=message):
        open_model(directory)
