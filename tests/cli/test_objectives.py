"""The options for scoring back-translations, and for more than two languages."""

import re

import pytest
import torch
from commands import build_mono_flags, build_task, format_file_pair, parse_log_records, run_training

from fairseq_umt.data.samplers import BatchLimits
from fairseq_umt.errors import InputError

BACK_TRANSLATION_ONLY = "--denoising-weight", 0, "--supervised-weight", 0, "--disable-validation"


def test_learned_threshold_separates_trained_from_early_translations(data, translator, tmp_path):
    pairs_only = "--denoising-weight", 0, "--back-translation-weight", 0, "--warmup-updates", 20
    run_training(data, tmp_path / "early", *pairs_only, "--max-update", 40)
    flags = "--pretrained", translator, "--max-update", 3, "--bt-early", tmp_path / "early"
    learned = "--bt-threshold", "learned", "--bt-score", "classifier"
    output = run_training(data, tmp_path, *BACK_TRANSLATION_ONLY, *flags, *learned)
    assert int(re.search(r"early translations with (\d+)%", output)[1]) > 70
    assert sum(log["bt_low"] for log in parse_log_records(output, "train_inner")) / 3 < 30


def test_frozen_scorer_marks_requested_quantile(data, translator, tmp_path):
    flags = "--bt-score", "margin", "--bt-scorer", translator, "--bt-threshold", "quantile:0.4"
    output = run_training(data, tmp_path, *BACK_TRANSLATION_ONLY, *flags, "--max-update", 1)
    assert parse_log_records(output, "train_inner")[0]["bt_low"] == pytest.approx(40, abs=3)


def test_scoring_flags_without_effect_are_rejected(data, translator):
    with pytest.raises(InputError, match="require --bt-score"):
        build_task(data, "--bt-scorer", translator)
    with pytest.raises(InputError, match="--bt-early is required"):
        build_task(data, "--bt-score", "classifier")


def test_cross_translation_generates_source_in_third_language(command, text, tmp_path):
    (tmp_path / "loud").write_text((text / "mono.avo").read_text().upper())
    texts = (
        *build_mono_flags(text),
        "--mono=loud=loud",
        "--parallel",
        format_file_pair(text, "pairs"),
    )
    command("prepare", *texts, "--out", "data")
    task, model = build_task("data", "--cross-translation-weight", 1, "--augment-fraction", 0)
    batch = task.get_epoch_builder("train")(BatchLimits(200), 1, 1)[0]()["blocks"][
        "cross_translation"
    ]
    encode_calls = []
    inference_model = task.get_inference_model(model).model
    encode = inference_model.encode
    inference_model.encode = lambda *arguments: encode_calls.append(arguments) or encode(*arguments)
    pairs = task.build_objectives(model)["cross_translation"](batch, torch.tensor([1]))

    decode = task.data.vocabulary.decode
    real_pairs = {
        *zip(
            *((text / f"pairs.{n}").read_text().splitlines() for n in ("avo", "ulmi")), strict=True
        )
    }
    ((sources, languages),) = encode_calls
    rows = zip(
        sources.tolist(),
        pairs.target.tolist(),
        languages.tolist(),
        pairs.languages.tolist(),
        strict=True,
    )
    for source, target, input_language, direction in rows:  # avo is 0, loud 1 and ulmi 2
        assert direction == [1, 2 - input_language]
        avo, ulmi = (source, target) if input_language == 0 else (target, source)
        assert (decode(avo), decode(ulmi)) in real_pairs
    assert {*languages.tolist()} == {0, 2}
    generated_tokens = pairs.source[pairs.source > 3]
    assert task.data.get_token_counts(["loud"])[0][generated_tokens].all()
