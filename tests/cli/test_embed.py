import numpy as np
import pytest
from commands import run_command

from fairseq_umt.embeddings.sentence.loading import load_embedder


def test_embed_keeps_every_row_and_existing_output(translator, tmp_path):
    (tmp_path / "text").write_bytes("ve\rto\n\nna\u2028se".encode())
    command = (
        "fairseq-umt",
        "embed",
        tmp_path / "text",
        "--model",
        translator,
        "--out",
        tmp_path / "x.npy",
    )
    run_command(*command)
    np.testing.assert_array_equal(
        np.load(tmp_path / "x.npy"), load_embedder(translator)(["ve to", "", "na se"])
    )
    assert "already exists" in run_command(*command, fails=True)
    assert "layer must be an integer between 0 and 1, got 2" in run_command(
        *command, "--overwrite", "--layer", 2, fails=True
    )
    assert "has no language 'fr'" in run_command(
        *command, "--overwrite", "--lang", "fr", fails=True
    )
    (tmp_path / "text").write_bytes(b"ve\n\xff")
    assert "line 2 is not UTF-8" in run_command(*command, "--overwrite", fails=True)
    assert len(np.load(tmp_path / "x.npy")) == 3


def test_evaluate_matching_matches_dense_search(translator, text, tmp_path):
    files = [tmp_path / "_a$\\b$", text / "test.ulmi"]
    files[0].write_bytes((text / "test.avo").read_bytes())
    flags = (
        "--model",
        translator,
        "--langs",
        "avo",
        "ulmi",
        "--centre",
        "--precision",
        "fp32",
        "--plot",
        tmp_path / "plot.png",
    )
    _, *table, summary = run_command(
        "fairseq-umt", "evaluate", "matching", *files, *flags
    ).splitlines()
    means = []
    for layer, row in enumerate(table):
        embed = load_embedder(translator, layer=layer, precision="fp32")
        sides = [
            embed(file.read_text().splitlines(), name)
            for file, name in zip(files, ("avo", "ulmi"), strict=True)
        ]
        sources, targets = (
            x / np.linalg.norm(x, axis=1, keepdims=True)
            for x in (x - x.mean(axis=0) for x in sides)
        )
        expected = [
            100 * np.mean((sources @ targets.T).argmax(axis) == np.arange(100)) for axis in (1, 0)
        ]
        means.append(np.mean(expected))
        assert [*map(float, row.split())] == pytest.approx([layer, *expected, means[-1]])
    assert (len(table), summary) == (2, f"best layer: {np.argmax(means)}")
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
