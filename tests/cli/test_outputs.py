"""A command never destroys an input, another of its outputs, or another command's work."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from fairseq_umt.storage.atomic import lock_output

STORED = Path(__file__).parents[1] / "stored"
EVALUATE = "evaluate translation avo ulmi ulmi"


@pytest.fixture(autouse=True)
def _inputs(tmp_path):
    for name in ("avo", "ulmi"):
        shutil.copy(STORED / "adapt-1" / name, tmp_path)
    shutil.copytree(STORED / "encoder-2", tmp_path / "model")
    (tmp_path / "link").symlink_to("avo")


def read_tree(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


@pytest.mark.parametrize(
    "arguments",
    [
        "embed avo --model model --out out",
        "mine avo ulmi --model model --out out",
        "mine avo ulmi --model model --out pairs --aligned first out",
        "score avo ulmi --model model --out out",
        "vectors avo --out out",
        "map x.vec y.vec --out out",
        "prepare --mono avo=avo --out out",
        "import model --out out",
        "adapt avo ulmi --model model --out out",
        "run --mono avo=avo --mono ulmi=ulmi --out out",
        "smt --mono avo=avo --mono ulmi=ulmi --out out",
        "export model --format huggingface --out out",
        "evaluate hide --parallel avo=avo,ulmi=ulmi --mono avo=avo --out out",
        "evaluate matching avo ulmi --model model --plot out",
        "evaluate mining avo ulmi --plot out",
        f"{EVALUATE} --report out",
        f"{EVALUATE} --ratings out",
    ],
)
def test_command_rejects_locked_output(command, tmp_path, arguments):
    with lock_output(tmp_path / "out"):
        before = read_tree(tmp_path)
        assert "out: another command is writing" in command(*arguments.split(), fails=True)
        assert read_tree(tmp_path) == before


def test_pipeline_rejects_locked_empty_directory(command, tmp_path):
    (tmp_path / "out").mkdir()
    arguments = "smt", "--mono", "avo=avo", "--mono", "ulmi=ulmi", "--out", "out"
    with lock_output(tmp_path / "out"):
        assert "out: another command is writing" in command(*arguments, fails=True)
    assert not list((tmp_path / "out").iterdir())


def test_word_by_word_rejects_locked_data_directory(command, tmp_path):
    data = shutil.copytree(STORED / "optimizer-2" / "data", tmp_path / "data")
    with lock_output(data / "data.json"):
        assert "another command is writing" in command("word-by-word", data, fails=True)


@pytest.mark.parametrize("first", ["embed avo", "mine avo ulmi"])
def test_second_command_leaves_shards_of_first(command, tmp_path, monkeypatch, first):
    arguments = *first.split(), "--model", "model", "--out"
    command(*arguments, "expected")
    errors, save_shard = [], np.savez

    def start_second_command(*arrays):
        monkeypatch.setattr(np, "savez", save_shard)
        errors.append(command("embed", "ulmi", "--model", "model", "--out", "out", fails=True))
        save_shard(*arrays)

    monkeypatch.setattr(np, "savez", start_second_command)
    command(*arguments, "out")
    assert len(errors) == 1 and "another command is writing" in errors[0]
    assert (tmp_path / "out").read_bytes() == (tmp_path / "expected").read_bytes()
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (f"{EVALUATE} --report x --ratings x", "the outputs x and x overlap"),
        (f"{EVALUATE} --report x.key.csv --ratings model/../x.csv", "overlap"),
        (f"{EVALUATE} --report x --ratings x/sheet.csv", "overlap"),
        ("mine avo ulmi --model model --aligned x x", "overlap"),
        (f"{EVALUATE} --report ulmi", "the output ulmi would replace the input ulmi"),
        ("embed avo --model model --out link", "would replace the input avo"),
        ("embed avo --model model --out model/model.pt", "would replace the input model"),
        ("mine avo ulmi --model model --aligned ulmi avo", "would replace the input"),
        ("score avo avo --vectors ulmi ulmi --out ulmi", "would replace the input"),
        ("vectors link --out avo", "would replace the input link"),
        ("evaluate matching avo ulmi --model model --plot avo", "would replace the input"),
        ("evaluate mining x y --tune-on avo ulmi --plot avo", "would replace the input"),
    ],
)
def test_command_rejects_overlapping_paths(command, tmp_path, arguments, message):
    before = read_tree(tmp_path)
    assert message in command(*arguments.split(), "--overwrite", fails=True)
    assert read_tree(tmp_path) == before


def test_embed_overwrites_vectors_in_model_directory(command):
    for text in ("avo", "ulmi"):
        command("embed", text, "--model", "model", "--out", "model/x.npy", "--overwrite")
    command("embed", "ulmi", "--model", "model", "--out", "expected.npy")
    np.testing.assert_array_equal(np.load("model/x.npy"), np.load("expected.npy"))


def test_lock_output_creates_parent_directories(tmp_path):
    with lock_output(tmp_path / "a" / "b" / "out"):
        assert (tmp_path / "a" / "b" / ".out.lock").is_file()
    assert not list((tmp_path / "a" / "b").iterdir())
