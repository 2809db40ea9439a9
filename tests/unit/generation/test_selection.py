import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from fairseq_umt.checkpoints.checkpoint import find_checkpoint
from fairseq_umt.data.dataset import PreparedDataset
from fairseq_umt.generation import selection

ARCHIVE = Path(__file__).parents[2] / "stored" / "hybrid-run-1" / "run.tar.xz"
DIRECTION = "--from", "avo", "--to", "ulmi"


@pytest.fixture
def run(tmp_path):
    """A finished run whose neural model is far worse than its phrase-based system."""
    shutil.unpack_archive(ARCHIVE, tmp_path, filter="data")
    return tmp_path / "run"


@pytest.mark.parametrize("interruption", ["finishing", "copying", "warm-up", "phrase-based"])
def test_translate_and_export_agree_after_interruption(command, run, interruption):
    (run / "smt" / "preferred").unlink()
    if interruption == "copying":
        (run / "checkpoints" / "checkpoint_best.pt").write_bytes(b"PK\3\4")
        assert find_checkpoint(run) == run / "checkpoints" / "checkpoint_last.pt"
    elif interruption != "finishing":
        shutil.rmtree(run / "checkpoints")
        assert find_checkpoint(run) == run / "warm-up" / "checkpoint_last.pt"
    if interruption == "phrase-based":
        shutil.rmtree(run / "warm-up")
    actual, expected = (
        command("translate", path, *DIRECTION, stdin=b"Ve sepa peta to keve.\n")
        for path in (run, run / "smt")
    )
    assert actual == expected
    assert "--format moses" in command("export", run, *DIRECTION, "--out", "exported", fails=True)
    command("export", run, "--format", "moses", "--out", "exported")
    assert Path("exported", "phrase-table.avo-ulmi.gz").exists()


def test_select_phrase_based_system_rescores_only_changed_checkpoint(command, run, monkeypatch):
    assert selection.select_phrase_based_system(run) == run / "smt"
    monkeypatch.setattr(selection, "score_translator", lambda *_: 100)
    assert selection.select_phrase_based_system(run) == run / "smt"

    path = run / "checkpoints" / "checkpoint_best.pt"
    state = torch.load(path)
    state["model"] = {name: weight + 1 for name, weight in state["model"].items()}
    torch.save(state, path)
    assert selection.select_phrase_based_system(run) is None
    error = command("export", run, "--format", "moses", "--out", "exported", fails=True)
    assert "translates with its neural model" in error


def test_select_phrase_based_system_uses_record_without_dataset(run):
    shutil.rmtree(run / "data")
    assert selection.select_phrase_based_system(run) == run / "smt"
    (run / "smt" / "preferred").unlink()
    assert selection.select_phrase_based_system(run) is None


def test_score_translator_gives_copying_engine_zero(run):
    engine = SimpleNamespace(translate=lambda lines, *_: lines)
    assert selection.score_translator(engine, PreparedDataset.open(run / "data")) == 0
