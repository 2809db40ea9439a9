import random
import re

from commands import format_file_pair, parse_log_records, run_command, run_training, start_command

from fairseq_umt.generation.neural import NeuralTranslator


def test_tlm_learns_masked_prediction_and_matching(data, tmp_path):
    flags = (
        "--mlm-weight",
        0,
        "--max-update",
        900,
        "--decay-updates",
        900,
        "--warmup-updates",
        50,
        "--dropout",
        0,
    )
    flags += (
        "--validate-interval",
        99,
        "--save-interval",
        99,
        "--max-tokens",
        1500,
        "--mask-share",
        0.3,
    )
    (valid,) = parse_log_records(run_training(data, tmp_path, *flags, task="xlm_pretrain"), "valid")
    assert valid["accuracy_tlm"] > 50
    assert valid["matching"] > 15  # of 100 sentences


def test_run_falls_back_to_pretraining_after_failed_mapping(text, tmp_path):
    words = (text / "pairs.ulmi").read_text().split()
    random.Random(0).shuffle(words)
    (tmp_path / "noise").write_text(
        "\n".join(" ".join(words[start : start + 9]) for start in range(0, len(words), 9))
    )
    texts = "--mono", f"avo={text / 'pairs.avo'}", "--mono", f"noise={tmp_path / 'noise'}"
    process = start_command(
        "fairseq-umt", "run", *texts, "--out", tmp_path / "run", "--minutes", 0.1, "--verbose"
    )
    report = process.communicate()[1].decode()
    assert "avo-noise: the word mapping failed" in report
    assert re.findall(r"\$ fairseq-train .* --task (\w+)", report) == [
        "xlm_pretrain",
        "unsupervised_translation",
    ]
    assert len(NeuralTranslator(tmp_path / "run").translate(["Ve"], "avo", "noise")) == 1


def test_run_combines_pretraining_parallel_text_and_dictionary(text, tmp_path):
    (tmp_path / "words").write_text("ve gu\n")
    texts = (
        "--mono",
        f"avo={text / 'pairs.avo'}",
        "--mono",
        f"ulmi={text / 'mono.ulmi'}",
        "--parallel",
        format_file_pair(text, "valid"),
    )
    run_command(
        "fairseq-umt",
        "run",
        *texts,
        "--dictionary",
        tmp_path / "words",
        "--pretrain",
        "--out",
        tmp_path / "run",
        "--minutes",
        0.1,
    )
    logs = [
        (tmp_path / "run" / stage / "train.log").read_text()
        for stage in ("pretraining", "warm-up", "checkpoints")
    ]
    trained = [
        {name for name in parse_log_records(log, "train")[-1] if name.endswith("_loss")}
        - {"nll_loss"}
        for log in logs
    ]
    assert trained == [
        {"mlm_loss", "tlm_loss"},
        {"synthetic_loss", "supervised_loss"},
        {"denoising_loss", "back_translation_loss", "supervised_loss"},
    ]
