import json
import logging
import sys
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from unittest.mock import Mock

import pytest
import torch
from commands import parse_log_records

from fairseq_umt.errors import InputError
from fairseq_umt.pipelines.training import TRAINER_OVERHEAD_SECONDS, TrainingConfig, train_model

DATA = Path(__file__).parents[2] / "stored" / "run-1" / "run" / "data"
CONFIG = TrainingConfig(
    task="unsupervised_translation",
    arch="umt_nano",
    max_tokens=100,
    max_updates=2,
    warmup_updates=1,
    log_interval=1,
    validate=True,
    seed=1,
    cpu=True,
    precision="fp32",
)


def test_to_arguments_keeps_zeros_and_omits_unset_fields():
    arguments = replace(CONFIG, dropout=0, synthetic_updates=0, cpu=False).to_arguments()
    values = dict(pairwise(arguments))
    assert values["--dropout"] == values["--synthetic-updates"] == "0"
    assert not {"--cpu", "--lr", "--decay-hours", "--disable-validation"} & {*arguments}


def test_train_model_reports_metrics_warnings_and_labeled_scores(tmp_path, monkeypatch, caplog):
    caplog.set_level(logging.INFO, "fairseq_umt")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "numpy.py").write_text("raise SystemExit('imported from the working directory')")
    progress = Mock()
    train_model(DATA, tmp_path, CONFIG, progress)

    log = (tmp_path / "train.log").read_text()
    assert log.startswith(f"$ fairseq-train {DATA}") and "fairseq-train" not in caplog.text
    records = [*map(json.loads, (tmp_path / "metrics.jsonl").read_text().splitlines())]
    for event in ("train_inner", "valid"):
        expected = [{"event": event, **metrics} for metrics in parse_log_records(log, event)]
        assert [record for record in records if record["event"] == event] == expected
    assert progress.update_stage.call_count == 2
    assert "warning: updates of 100 tokens" in caplog.text
    assert "validation at update 2: round-trip BLEU" in caplog.text


def test_train_model_subtracts_training_time_of_resumed_checkpoint(tmp_path, monkeypatch):
    torch.save({"extra_state": {"previous_training_time": 450}}, tmp_path / "checkpoint_last.pt")
    monkeypatch.setattr(sys, "executable", "true")
    progress = Mock()
    train_model(DATA, tmp_path, replace(CONFIG, max_updates=None, max_seconds=600), progress)
    progress.update_stage.assert_called_once_with("", 150 + TRAINER_OVERHEAD_SECONDS)


def test_train_model_raises_trainer_error_as_one_line(tmp_path):
    with pytest.raises(InputError, match=r"^fairseq-train failed: \S+missing: .*train.log\)$"):
        train_model(tmp_path / "missing", tmp_path, CONFIG, Mock())
    assert "Traceback" not in (tmp_path / "train.log").read_text()
