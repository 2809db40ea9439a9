import shutil

import pytest
import torch
from commands import (
    build_mono_flags,
    format_file_pair,
    load_flat_weights,
    parse_log_records,
    run_command,
    run_fairseq,
    run_training,
)

from fairseq_umt.checkpoints.checkpoint import load_state


def test_train_logs_loss_of_each_enabled_objective(data, tmp_path):
    schedules = {
        "--denoising-weight": "0:1,1:0,2:0,3:1",
        "--back-translation-weight": "0:0,1:1,2:0,3:1",
        "--supervised-weight": "1:0,2:1",
    }
    flags = [word for item in schedules.items() for word in item]
    output = run_training(data, tmp_path, *flags, "--max-update", 4, "--bt-temperature", 1)
    names = ["denoising", "back_translation", "supervised"]
    updates = parse_log_records(output, "train_inner")
    assert [[name for name in names if f"{name}_loss" in log] for log in updates] == [
        *([name] for name in names),
        names,
    ]
    assert {"bt_copied", "bt_wrong_language"} <= updates[-1].keys()
    assert {"bleu_avo-ulmi", "bleu_ulmi-avo", "score"} <= parse_log_records(output, "valid")[
        0
    ].keys()


def test_resume_matches_uninterrupted_run_across_epochs(text, tmp_path):
    mono_flags = "--mono", f"avo={text / 'valid.avo'}", "--mono", f"ulmi={text / 'test.ulmi'}"
    run_command("fairseq-umt", "prepare", *mono_flags, "--out", tmp_path / "data")
    flags = "--bt-temperature", 1, "--denoising-weight", "0:1,8:0.1", "--warmup-updates", 3
    output = run_training(tmp_path / "data", tmp_path / "uninterrupted", *flags, "--max-update", 10)
    assert parse_log_records(output, "train_inner")[-1]["epoch"] >= 3
    for updates in (3, 5, 10):
        run_training(tmp_path / "data", tmp_path / "resumed", *flags, "--max-update", updates)
    assert torch.equal(
        *(
            load_flat_weights(tmp_path / name / "checkpoint_last.pt")
            for name in ("uninterrupted", "resumed")
        )
    )


def test_train_without_references_selects_and_stops_by_round_trip(mono_data, tmp_path):
    output = run_training(mono_data, tmp_path, "--lr", 0, "--save-interval-updates", 1)
    validations = parse_log_records(output, "valid")
    assert len(validations) == 11
    bleu, chrf = validations[0]["round_trip"], validations[0]["chrf_round_trip"]
    assert validations[0]["score"] == pytest.approx(max(bleu, chrf / 10), abs=0.01)
    assert (tmp_path / "checkpoint_best.pt").exists()


def test_train_minimizes_loss_metric(data, tmp_path):
    flags = "--best-checkpoint-metric", "loss", "--save-interval-updates", 3, "--warmup-updates", 1
    first, second = parse_log_records(
        run_training(data, tmp_path, *flags, "--max-update", 6), "valid"
    )
    assert second["best_loss"] == second["loss"] < first["loss"]


def test_train_with_non_finite_loss_keeps_checkpoints(data, tmp_path):
    run_training(data, tmp_path, "--max-update", 1)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    error = run_training(
        data, tmp_path, "--lr", 1e38, "--save-interval-updates", 1, "--max-update", 9, fails=True
    )
    assert "not finite" in error
    assert {path: path.read_bytes() for path in before} == before


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--langs", "avo,fr"], "has no language 'fr'; it has avo, ulmi"),
        (["--best-checkpoint-metric", "blue"], "blue is not reported"),
        (["--denoising-weight", "1:0:1"], "--denoising-weight must be"),
        (["--fp16"], "use --precision"),
    ],
)
def test_train_rejects_invalid_flags(data, tmp_path, flags, message):
    assert message in run_training(data, tmp_path, *flags, fails=True)


def test_resume_rejects_other_vocabulary_or_architecture(data, mono_data, translator, tmp_path):
    shutil.copy(translator, tmp_path / "checkpoint_last.pt")
    assert "checkpoint_last.pt: was trained with another vocabulary" in run_training(
        mono_data, tmp_path, fails=True
    )
    assert "has heads 2, not 4" in run_training(data, tmp_path, "--heads", 4, fails=True)


def test_train_with_three_languages_covers_all_directions(text, tmp_path):
    (tmp_path / "loud").write_text((text / "pairs.avo").read_text().upper())
    third_language_flags = (
        "--mono",
        f"loud={tmp_path / 'loud'}",
        "--synthetic",
        format_file_pair(text, "valid"),
    )
    run_command(
        "fairseq-umt",
        "prepare",
        *build_mono_flags(text),
        *third_language_flags,
        "--out",
        tmp_path / "data",
    )
    output = run_training(tmp_path / "data", tmp_path, "--max-update", 2, "--synthetic-updates", 1)
    synthetic_log, later_log = parse_log_records(output, "train_inner")
    assert ("synthetic_loss" in synthetic_log, "back_translation_loss" in synthetic_log) == (
        True,
        False,
    )
    assert ("synthetic_loss" in later_log, "back_translation_loss" in later_log) == (False, True)
    assert (
        sum(name.startswith("round_trip_") for name in parse_log_records(output, "valid")[0]) == 6
    )


def test_directions_restrict_training_validation_and_translation(data, tmp_path):
    output = run_training(data, tmp_path, "--directions", "avo-ulmi", "--max-update", 1)
    assert "back_translation_loss" not in parse_log_records(output, "train_inner")[0]
    assert [name for name in parse_log_records(output, "valid")[0] if "bleu_" in name] == [
        "bleu_avo-ulmi"
    ]
    error = run_command(
        "fairseq-umt", "translate", tmp_path, "--from", "ulmi", "--to", "avo", fails=True
    )
    assert "translates avo to ulmi, and not ulmi to avo" in error


def test_resume_repairs_truncated_last_checkpoint(data, tmp_path):
    run_training(data, tmp_path, "--max-update", 2)
    last = tmp_path / "checkpoint_last.pt"
    last.write_bytes(last.read_bytes()[:5000])
    output = run_training(data, tmp_path, "--max-update", 3, "--disable-validation")
    assert [log["num_updates"] for log in parse_log_records(output, "train_inner")] == [3]


def test_validate_reproduces_saved_score(data, translator):
    output = run_fairseq(
        "validate",
        data,
        "--path",
        translator,
        "--max-tokens",
        999,
        "--log-format",
        "json",
    )
    saved = load_state(translator)["extra_state"]["val_loss"]
    assert parse_log_records(output, "valid")[0]["bleu"] == pytest.approx(saved, abs=0.5)
    assert saved > 70
