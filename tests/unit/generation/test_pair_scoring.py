import math
from pathlib import Path

import pytest
import torch
import transformers

from fairseq_umt.generation.neural import NeuralTranslator

STORED = Path(__file__).parents[2] / "stored"


@pytest.fixture
def pairs(text, tmp_path):
    sides = [(text / f"test.{name}").read_text().splitlines()[:3] for name in ("avo", "ulmi")]
    (tmp_path / "avo").write_text("\n".join([*sides[0], "", "ve " * 1000]))
    (tmp_path / "ulmi").write_text("\n".join([*sides[1], "gu", "gu"]))
    return sides


@pytest.fixture
def run_score(command, tmp_path):
    def run(model, *languages):
        flags = "--translator", model, "--langs", *languages, "--precision", "fp32"
        command("score", *languages, *flags, "--out", "scores", "--overwrite")
        rows = (tmp_path / "scores").read_text().splitlines()
        return [float(row.split("\t")[0]) for row in rows]

    return run


@torch.no_grad()
def test_score_with_one_direction_matches_transformers_loss(marian, pairs, run_score):
    directory = marian(True)
    tokenizer = transformers.MarianTokenizer.from_pretrained(directory)
    model = transformers.MarianMTModel.from_pretrained(directory).eval()
    losses = [
        model(**tokenizer(source, text_target=target, return_tensors="pt")).loss
        for source, target in zip(*pairs, strict=True)
    ]
    expected = pytest.approx([*(math.exp(-loss) for loss in losses), 0, 0], rel=0.02)
    assert run_score(directory, "avo", "ulmi") == expected
    assert run_score(directory, "ulmi", "avo") == expected


def test_score_with_both_directions_penalizes_disagreement(pairs, run_score):
    model = STORED / "version-1"
    translator = NeuralTranslator(model, precision="fp32")
    forward = translator.score_pairs(*pairs, "avo", "ulmi")
    backward = translator.score_pairs(*pairs[::-1], "ulmi", "avo")
    expected = [math.exp((a + b) / 2 - abs(a - b)) for a, b in zip(forward, backward, strict=True)]
    assert run_score(model, "avo", "ulmi") == pytest.approx([*expected, 0, 0], abs=1e-7)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "needs --langs with two different languages"),
        (["--langs", "avo", "avo"], "needs --langs with two different languages"),
        (["--langs", "avo", "fr"], "has no language 'fr'"),
        (["--langs", "avo", "ulmi", "--layer", 0], "--layer does not apply to --translator"),
    ],
)
def test_score_with_translator_rejects_invalid_flags(command, pairs, flags, message):
    arguments = "score", "avo", "ulmi", "--translator", STORED / "version-1", "--out", "scores"
    assert message in command(*arguments, *flags, fails=True)
