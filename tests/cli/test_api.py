"""The Python functions give the same results as the commands."""

from pathlib import Path

import numpy as np
import pytest
import torch

import fairseq_umt
from fairseq_umt.embeddings.word import files, mapper
from fairseq_umt.embeddings.word.files import read_word_vectors, write_word_vectors

STORED = Path(__file__).parents[1] / "stored"


def test_api_matches_translate_embed_and_mine_commands(command, text, translator, tmp_path):
    paths = text / "test.avo", text / "test.ulmi"
    avo, ulmi = (path.read_text().splitlines() for path in paths)
    output = command(
        "translate", translator, "--from", "avo", "--to", "ulmi", stdin=paths[0].read_bytes()
    )
    assert fairseq_umt.load(translator).translate(avo, "avo", "ulmi") == output.splitlines()

    command("embed", paths[0], "--model", translator, "--lang", "avo", "--whiten", "--out", "x.npy")
    vectors = fairseq_umt.embed(avo, translator, language="avo", whiten=True)
    np.testing.assert_allclose(vectors, np.load("x.npy"), atol=1e-4)

    command("mine", *paths, "--model", translator, "--threshold", 1, "--out", "pairs")
    pairs = fairseq_umt.mine(avo, ulmi, translator, threshold=1)
    lines = [f"{score:.8f}\t{avo[source]}\t{ulmi[target]}" for score, source, target in pairs]
    assert pairs and lines == (tmp_path / "pairs").read_text().splitlines()

    with pytest.raises(fairseq_umt.InputError, match="a list of lines"):
        fairseq_umt.load(translator).translate(avo[0], "avo", "ulmi")


def test_map_vectors_fits_on_first_words_and_streams_remainder(command, tmp_path, monkeypatch):
    monkeypatch.setattr(mapper, "_MAX_FITTED_WORDS", 100)
    monkeypatch.setattr(files, "_ROWS_PER_CHUNK", 30)
    words, vectors = [f"w{index}" for index in range(200)], torch.randn(200, 8)
    write_word_vectors(tmp_path / "x.vec", words, vectors)
    write_word_vectors(tmp_path / "y.vec", words, vectors @ torch.linalg.qr(torch.randn(8, 8)).Q)
    (tmp_path / "known").write_text("".join(f"{word} {word}\n" for word in words[:40]))
    command(
        "map", "x.vec", "y.vec", "--method", "procrustes", "--dictionary", "known", "--out", "m"
    )
    source, target = fairseq_umt.map_vectors(
        "x.vec", "y.vec", dictionary="known", method="procrustes"
    )
    assert source.words == words
    for expected in (target.vectors, read_word_vectors(tmp_path / "m" / "src.vec")[1]):
        np.testing.assert_allclose(source.vectors, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("function", "keywords", "message"),
    [
        ("load", {"precision": "bfloat16"}, "precision must be one of 'auto', 'bf16', 'fp32'"),
        ("embed", {"pooling": "cls"}, "pooling must be one of 'mean', 'max'"),
        ("embed", {"layer": -1}, "layer must be an integer of at least 0"),
        ("embed", {"layer": 1.5}, "layer must be an integer of at least 0"),
        ("mine", {"margin": "ration"}, "margin must be one of 'ratio', 'distance', 'absolute'"),
        ("mine", {"retrieval": "fwd"}, "retrieval must be one of 'forward', 'backward', "),
        ("mine", {"k": 0}, "k must be an integer between 1 and 128"),
        ("mine", {"k": 129}, "k must be an integer between 1 and 128"),
        ("mine", {"k": "4"}, "k must be an integer between 1 and 128"),
        ("mine", {"layer": True}, "layer must be an integer of at least 0"),
        ("mine", {"threshold": float("nan")}, "threshold must be a number"),
        ("mine", {"languages": "de"}, "languages must be a (source, target) pair"),
        ("map_vectors", {"method": "MUSE"}, "method must be one of 'vecmap', 'procrustes', 'muse'"),
    ],
)
def test_invalid_argument_is_rejected_before_any_file_is_read(
    tmp_path, function, keywords, message
):
    absent = tmp_path / "absent"
    arguments = {
        "load": [absent],
        "embed": [["a"], absent],
        "mine": [["a"], ["b"], absent],
        "map_vectors": [absent, absent],
    }
    with pytest.raises(fairseq_umt.InputError) as error:
        getattr(fairseq_umt, function)(*arguments[function], **keywords)
    (value,) = keywords.values()
    assert str(error.value).startswith(message) and str(error.value).endswith(f"got {value!r}")


@pytest.mark.parametrize("sample", ["version-1", "smt-1"])
def test_translate_validates_beam_and_languages(sample):
    translator = fairseq_umt.load(STORED / sample)
    for beam in (0, -1, 2.5):
        with pytest.raises(fairseq_umt.InputError, match=f"beam must be an integer .* got {beam}"):
            translator.translate(["To."], "avo", "ulmi", beam)
    with pytest.raises(fairseq_umt.InputError, match=r"'fr'; it has avo, ulmi .* target"):
        translator.translate(["To."], "avo", "fr")
    expected = translator.translate(["To."], "avo", "ulmi", 2)
    assert translator.translate(["To."], "avo", "ulmi", np.int64(2)) == expected
