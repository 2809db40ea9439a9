import shutil
from pathlib import Path

import pytest

from fairseq_umt import load
from fairseq_umt.generation.neural import NeuralTranslator, build_translation
from fairseq_umt.smt.vocabulary import WordVocabulary

STORED = Path(__file__).parents[2] / "stored"


@pytest.fixture
def run(tmp_path):
    shutil.copytree(STORED / "smt-1", tmp_path / "smt")
    shutil.copy(STORED / "version-1" / "checkpoint_last.pt", tmp_path)
    return tmp_path


def patch_neural_outputs(monkeypatch, outputs):
    def translate_n_best(self, lines, *args, **options):
        return [[build_translation(outputs[line], -1.0, 3)] for line in lines]

    monkeypatch.setattr(NeuralTranslator, "translate_n_best", translate_n_best)


def test_hybrid_falls_back_only_for_missing_entities(run, monkeypatch):
    neural = {
        "To pose soso.": "gu gumi.",
        "to Ostrava soso.": "gu Ostrava.",
        "To Ostrava soso.": "Gu Ostra.",
        "To 1,200 soso.": "Gu 1 200.",
        "To 2007 soso.": "Gu 207.",
        "": "",
    }
    patch_neural_outputs(monkeypatch, neural)
    name, year = load(run / "smt").translate(["To Ostrava soso.", "To 2007 soso."], "avo", "ulmi")
    assert "Ostrava" in name and "2007" in year
    outputs = load(run).translate([*neural], "avo", "ulmi")
    assert outputs == ["Gu gumi.", "gu Ostrava.", name, "Gu 1 200.", year, ""]


def test_hybrid_does_not_treat_capitalized_nouns_as_names(run, monkeypatch):
    patch_neural_outputs(monkeypatch, {"To Hund soso.": "Gu dog."})
    monkeypatch.setattr(WordVocabulary, "capitalizes_nouns", True)
    assert load(run).translate(["To Hund soso."], "avo", "ulmi") == ["Gu dog."]
