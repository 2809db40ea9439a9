import os
import re
from pathlib import Path

import pytest
from commands import SMALL_MODEL, parse_log_records, run_command

from fairseq_umt import USER_DIR
from fairseq_umt.ops import native


def test_doctor_reports_every_cpu_kernel():
    report = run_command("fairseq-umt", "doctor")
    assert set(re.findall(r"(\w+): ok", report)) >= set(native.load_extension().cpu_kernels)


def test_doctor_reports_fairseq_import_error(tmp_path):
    (tmp_path / "fairseq.py").write_text("raise TypeError('str | None is not callable')")
    error = run_command(
        "fairseq-umt", "doctor", fails=True, env=os.environ | {"PYTHONPATH": tmp_path}
    )
    assert "is not callable" in error and "pip install ." in error


def test_cli_import_skips_heavy_libraries():
    code = "import sys, fairseq_umt.cli; print({'torch', 'numpy', 'fairseq'} & set(sys.modules))"
    assert run_command("python", "-c", code) == "set()\n"


@pytest.mark.parametrize(
    "imports", ["fairseq, fairseq_umt", "fairseq_umt, fairseq_umt.plugin, fairseq"]
)
def test_plugin_registers_in_either_import_order(imports):
    code = f"import {imports}; print('unsupervised_translation' in fairseq.tasks.TASK_REGISTRY)"
    assert run_command("python", "-c", code).endswith("True\n")


def test_user_dir_prints_package_directory():
    assert (Path(run_command("fairseq-umt", "user-dir").strip()) / "plugin.py").is_file()


def test_training_without_extension_warns_and_gives_same_loss(data, tmp_path):
    flags = (
        data,
        "--user-dir",
        USER_DIR,
        "--task",
        "unsupervised_translation",
        *SMALL_MODEL,
        "--cpu",
    )
    flags += (
        "--precision",
        "fp32",
        "--max-tokens",
        300,
        "--max-update",
        2,
        "--no-save",
        "--disable-validation",
    )
    flags += "--log-format", "json", "--save-dir", tmp_path
    script = "from fairseq_cli.train import cli_main; from fairseq_umt.ops import loader"
    script += "; loader._BINARY_NAME = 'missing'; cli_main()"
    reference_log, native_log = (
        run_command("python", "-c", script, *flags),
        run_command("fairseq-train", *flags),
    )
    warning = re.compile("kernels are not built")
    assert (bool(warning.search(reference_log)), bool(warning.search(native_log))) == (True, False)
    assert parse_log_records(reference_log, "train")[0]["loss"] == pytest.approx(
        parse_log_records(native_log, "train")[0]["loss"], abs=0.01
    )
