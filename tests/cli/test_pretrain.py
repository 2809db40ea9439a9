import numpy as np
import pytest
import torch
from commands import (
    build_mono_flags,
    format_file_pair,
    load_flat_weights,
    parse_generate_output,
    parse_log_records,
    run_command,
    run_fairseq,
    run_training,
)
from families import compute_reference_outputs

from fairseq_umt.checkpoints.checkpoint import Checkpoint

PRETRAINED_ARCH = ["--arch", "umt"]


def run_pretraining(data, directory, *flags, **options):
    return run_training(
        data, directory, "--tokens-per-sample", 32, *flags, task="xlm_pretrain", **options
    )


@pytest.fixture(scope="module")
def encoder(data, tmp_path_factory):
    directory = tmp_path_factory.mktemp("encoder")
    flags = "--mlm-weight", "0:1,1:0,2:1", "--tlm-weight", "0:0,1:1", "--mask-whole-words"
    return directory / "checkpoint_last.pt", run_pretraining(
        data, directory, *flags, "--max-update", 3
    )


def test_pretrain_logs_and_validates_each_objective(encoder):
    _, output = encoder
    logged_objectives = [
        [name for name in ("mlm", "tlm") if f"{name}_loss" in log]
        for log in parse_log_records(output, "train_inner")
    ]
    assert logged_objectives == [["mlm"], ["tlm"], ["mlm", "tlm"]]
    (valid,) = parse_log_records(output, "valid")
    assert {
        "ppl_avo",
        "ppl_ulmi",
        "accuracy_avo",
        "accuracy_ulmi",
        "ppl_tlm",
        "matching_avo-ulmi",
    } <= valid.keys()
    assert valid["ppl"] == pytest.approx(2 ** valid["nll_loss"], rel=0.01)


def test_resume_matches_uninterrupted_run(data, tmp_path):
    for name, updates in (("uninterrupted", 6), ("resumed", 3), ("resumed", 6)):
        run_pretraining(data, tmp_path / name, "--max-update", updates)
    assert torch.equal(
        *(
            load_flat_weights(tmp_path / name / "checkpoint_last.pt")
            for name in ("uninterrupted", "resumed")
        )
    )


def test_translate_with_encoder_names_missing_stage(data, encoder):
    path, _ = encoder
    errors = [
        *(
            run_fairseq(
                "generate", data, "--path", path, "-s", "avo", "-t", "ulmi", task=task, fails=True
            )
            for task in ("xlm_pretrain", "unsupervised_translation")
        ),
        run_command("fairseq-umt", "translate", path, "--from", "avo", "--to", "ulmi", fails=True),
    ]
    assert all(
        f"--task unsupervised_translation --arch umt --pretrained {path}" in error
        for error in errors
    )


def test_pretrained_encoder_with_more_languages_initializes_translator(text, tmp_path):
    run_command(
        "fairseq-umt",
        "prepare",
        *build_mono_flags(text),
        "--mono",
        f"b={text / 'pairs.avo'}",
        "--out",
        tmp_path / "data",
    )
    run_pretraining(tmp_path / "data", tmp_path / "encoder", "--max-update", 1)
    encoder_path = tmp_path / "encoder" / "checkpoint_last.pt"
    flags = "--pretrained", encoder_path, "--langs", "ulmi,avo", "--lr", 0
    assert "has layers 1, not 2" in run_training(
        tmp_path / "data", tmp_path / "mt", *flags, model=["--arch", "umt_tiny"], fails=True
    )
    run_training(
        tmp_path / "data", tmp_path / "mt", *flags, "--max-update", 1, model=PRETRAINED_ARCH
    )
    before, after = (Checkpoint.open(path).weights for path in (encoder_path, tmp_path / "mt"))
    assert torch.equal(after["language_embeddings"], before["language_embeddings"][[0, 2]])
    assert torch.equal(after["decoder.0.expand.weight"], before["encoder.0.expand.weight"])
    encoder_path.unlink()
    run_training(
        tmp_path / "data", tmp_path / "mt", *flags, "--max-update", 2, model=PRETRAINED_ARCH
    )


@pytest.mark.parametrize("family", ["xlm-roberta", "bert", "xlm-with-languages"])
def test_imported_encoder_trains_embeds_exports_and_initializes_translator(
    hugging_face, family, text, tmp_path
):
    imported, data, tuned, exported = (
        tmp_path / name for name in ("imported", "data", "tuned", "exported")
    )
    run_command(
        "fairseq-umt",
        "import",
        hugging_face(family),
        "--out",
        imported,
        "--trim",
        text / "mono.avo",
        text / "mono.ulmi",
    )
    pairs = "--parallel", format_file_pair(text, "pairs"), "--test", format_file_pair(text, "test")
    run_command(
        "fairseq-umt",
        "prepare",
        *build_mono_flags(text),
        *pairs,
        "--model",
        imported,
        "--out",
        data,
    )
    output = run_pretraining(
        data,
        tuned,
        "--pretrained",
        imported,
        "--max-update",
        30,
        "--warmup-updates",
        1,
        model=PRETRAINED_ARCH,
    )
    losses = [log["loss"] for log in parse_log_records(output, "train_inner")]
    assert np.mean(losses[-5:]) < np.mean(losses[:5]) - 0.3

    run_command("fairseq-umt", "export", tuned, "--format", "huggingface", "--out", exported)
    options = "--layer", 3, "--lang", "avo", "--precision", "fp32", "--out", tmp_path / "x.npy"
    run_command("fairseq-umt", "embed", text / "test.avo", "--model", tuned, *options)
    first = (text / "test.avo").read_text().splitlines()[0]
    _, states, _ = compute_reference_outputs(
        exported, first, "avo" if "languages" in family else None
    )
    np.testing.assert_allclose(np.load(tmp_path / "x.npy")[0], states[3].mean(0), atol=1e-4)

    run_training(
        data,
        tmp_path / "mt",
        "--pretrained",
        tuned,
        "--max-update",
        1,
        "--disable-validation",
        model=PRETRAINED_ARCH,
    )
    output = run_fairseq(
        "generate",
        data,
        "--path",
        tmp_path / "mt" / "checkpoint_last.pt",
        "-s",
        "avo",
        "-t",
        "ulmi",
        "--beam",
        1,
    )
    assert parse_generate_output(output, "S")[0].lower() == first.lower()


def test_pretrained_rejects_other_vocabulary(mono_data, encoder, tmp_path):
    error = run_training(
        mono_data, tmp_path, "--pretrained", encoder[0], model=PRETRAINED_ARCH, fails=True
    )
    assert f"prepare the text with `--model {encoder[0]}`" in error
