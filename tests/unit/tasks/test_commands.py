import importlib
import sys
from pathlib import Path

from commands import parse_generate_output, run_command

from fairseq_umt import USER_DIR

STORED = Path(__file__).parents[2] / "stored" / "version-2"


def test_plugin_import_keeps_host_excepthook_and_arguments(monkeypatch):
    arguments = ["host", "--path", str(STORED / "checkpoint_last.pt")]
    monkeypatch.setattr(sys, "argv", arguments.copy())
    monkeypatch.setattr(sys, "excepthook", sys.__excepthook__)
    importlib.reload(importlib.import_module("fairseq_umt.plugin"))
    assert (sys.excepthook, sys.argv) == (sys.__excepthook__, arguments)


def test_interactive_without_task_uses_stored_task():
    flags = "--user-dir", USER_DIR, "--path", STORED / "checkpoint_last.pt", "--cpu"
    source = "To pose soso neko."
    output = run_command("fairseq-interactive", STORED / "data", *flags, stdin=source.encode())
    assert len(parse_generate_output(output, "D")) == 1


def test_hydra_train_prints_input_error_as_one_line(tmp_path):
    settings = f"common.user_dir={USER_DIR}", "+task._name=xlm_pretrain", "+model._name=umt_nano"
    settings += "+task.data=missing", "dataset.max_tokens=300"
    error = run_command("fairseq-hydra-train", *settings, cwd=tmp_path, fails=True)
    assert error.startswith("error: missing: ")
