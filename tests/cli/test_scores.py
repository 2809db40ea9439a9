"""fairseq's commands report the `sacrebleu` command's scores on the raw references."""

import re
import shutil
from pathlib import Path

import pytest
import torch
from commands import (
    parse_generate_output,
    parse_log_records,
    run_command,
    run_fairseq,
    run_training,
)

from fairseq_umt.generation.neural import NeuralTranslator

ARCHIVE = Path(__file__).parents[1] / "stored" / "hybrid-run-1" / "run.tar.xz"
CHECKPOINT = "run/checkpoints/checkpoint_last.pt"  # in the archive
SOURCES = ["Ve sepa peta to keve.", "Ve sepa po tese ka tako."]


@pytest.fixture
def references(command, tmp_path):
    """Prepares `data`, whose references are mostly Chinese and change under normalization."""
    shutil.unpack_archive(ARCHIVE, tmp_path, filter="data")
    outputs = NeuralTranslator(CHECKPOINT, precision="fp32").translate(SOURCES, "avo", "ulmi", 1)
    references = [f"{output} {'我们看书' * 15} e\u0301 \xad" for output in outputs]
    for name, lines in (("avo", SOURCES), ("ulmi", references), ("output", outputs)):
        (tmp_path / name).write_text("".join(f"{line}\n" for line in lines))
    (tmp_path / "train.avo").write_text("To pe.\n")
    (tmp_path / "train.ulmi").write_text("Gu li.\n")
    pairs = "--parallel=avo=train.avo,ulmi=train.ulmi", "--valid=avo=avo,ulmi=ulmi"
    command("prepare", "--model", CHECKPOINT, *pairs, "--out", "data")
    return references


def run_sacrebleu(*flags):
    return float(run_command("sacrebleu", "ulmi", "-i", "output", "-b", "-w", 2, *flags))


@pytest.mark.parametrize(
    ("flags", "tokenizer"), [([], "zh"), (["--sacrebleu-tokenizer=13a"], "13a")]
)
def test_generate_scores_raw_references(references, tmp_path, flags, tokenizer):
    flags = (
        *flags,
        "--path",
        tmp_path / CHECKPOINT,
        "-s",
        "avo",
        "-t",
        "ulmi",
        "--gen-subset",
        "valid",
    )
    output = run_fairseq("generate", tmp_path / "data", *flags, "--beam", 1, "--precision", "fp32")
    assert parse_generate_output(output, "T") == references
    assert float(re.search(r"BLEU = ([\d.]+)", output)[1]) == run_sacrebleu("-tok", tokenizer) > 0


def test_validation_scores_raw_references_and_rescores_stored_best(references, tmp_path):
    state = torch.load(CHECKPOINT)
    state["extra_state"]["best"] = 99.0  # as if by another tokenizer
    torch.save(state, tmp_path / "checkpoint_last.pt")
    shutil.copy(tmp_path / "checkpoint_last.pt", tmp_path / "checkpoint_best.pt")
    max_update = state["optimizer_history"][-1]["num_updates"] + 1
    flags = "--max-update", max_update, "--lr", 0, "--precision", "fp32", "--reset-dataloader"
    output = run_training(tmp_path / "data", tmp_path, *flags, model=["--arch", "umt"])
    (record,) = parse_log_records(output, "valid")
    assert record["bleu_avo-ulmi"] == run_sacrebleu("-tok", "zh") > 0
    assert record["chrf_avo-ulmi"] == run_sacrebleu("-m", "chrf")
    assert record["best_score"] == record["score"]
