import numpy as np
import pytest
import torch
from commands import (
    format_file_pair,
    kill_once_written,
    parse_log_records,
    run_command,
    run_training,
)
from transformers import AutoModel, AutoTokenizer

from fairseq_umt.checkpoints.checkpoint import Checkpoint
from fairseq_umt.checkpoints.loading import open_model
from fairseq_umt.cli import main
from fairseq_umt.embeddings.sentence.encoder import SentenceEncoder
from fairseq_umt.embeddings.sentence.whitening import Whitener


def test_contrastive_objective_raises_retrieval_accuracy(data, tmp_path):
    weights = "--contrastive-weight", 1, "--tlm-weight", 0, "--mlm-weight", "0:1,2:0"
    schedule = "--max-update", 150, "--warmup-updates", 10, "--validate-interval", 9
    output = run_training(
        data, tmp_path, *weights, *schedule, "--matching-layer", 1, task="xlm_pretrain"
    )
    assert {"mlm_loss", "contrastive_loss"} <= parse_log_records(output, "train_inner")[0].keys()
    assert parse_log_records(output, "valid")[-1]["matching"] > 70  # of 100 sentences


def test_adapt_runs_all_stages_resumes_and_stores_mining_defaults(hugging_face, text, tmp_path):
    model, directory = hugging_face("xlm-roberta"), tmp_path / "adapted"
    corpora = text / "test.avo", text / "test.ulmi"
    stages = "--mlm-updates", 2, "--tlm-updates", 2, "--round-updates", 2, "--mined-share", 0.1
    command = "fairseq-umt", "adapt", *corpora, "--model", model, "--out", directory, *stages
    assert "needs --synthetic or --parallel" in run_command(*command, fails=True)
    command = *command, "--synthetic", format_file_pair(text, "valid"), "--layer", 1
    run_command(*command, "--rounds", 0)
    modification_time = (directory / "tlm" / "checkpoint_last.pt").stat().st_mtime_ns
    kill_once_written(directory / "round-1" / "mined.target", *command)
    assert (directory / "round-1").exists() and not (
        directory / "round-1" / "checkpoint_last.pt"
    ).exists()
    run_command(*command)
    assert (directory / "tlm" / "checkpoint_last.pt").stat().st_mtime_ns == modification_time
    assert "different --seed" in run_command(*command, "--seed", 2, fails=True)
    assert len((directory / "round-1" / "mined.source").read_text().splitlines()) == 10

    original, adapted = open_model(model), Checkpoint.open(directory)
    assert adapted.metadata.vocabulary == original.metadata.vocabulary
    assert adapted.metadata.vocabulary != Checkpoint.open(directory / "start").metadata.vocabulary
    tlm_weights = Checkpoint.open(directory / "tlm").weights
    for layer, is_trained in (
        ("encoder.0.expand.weight", True),
        ("encoder.1.expand.weight", False),
    ):
        assert not torch.equal(tlm_weights[layer], original.weights[layer])
        assert torch.equal(tlm_weights[layer], adapted.weights[layer]) != is_trained

    vectors = [tmp_path / "x.npy", tmp_path / "y.npy"]
    for corpus, path in zip(corpora, vectors, strict=True):
        np.save(path, SentenceEncoder(adapted, layer=1)(corpus.read_text().splitlines()))
    explicit_flags = "--vectors", *vectors, "--whiten", "--length-penalty", 0.5
    runs = {
        "explicit": explicit_flags,
        "no_coverage": ("--model", directory, "--coverage-penalty", 0),
        "defaults": ("--model", directory),
    }
    scores = {}
    for name, flags in runs.items():
        assert not main(["mine", *map(str, [*corpora, *flags, "--out", tmp_path / name])])
        rows = (line.split("\t") for line in (tmp_path / name).read_text().splitlines())
        scores[name] = {(source, target): float(score) for score, source, target in rows}
    assert scores["explicit"] == scores["no_coverage"]

    # The coverage penalty again, from Hugging Face's states of the exported encoder.
    assert not main(
        ["export", str(directory), "--format", "huggingface", "--out", str(tmp_path / "hf")]
    )
    tokenizer, encoder = (
        AutoTokenizer.from_pretrained(tmp_path / "hf"),
        AutoModel.from_pretrained(tmp_path / "hf"),
    )
    token_states = []
    for lines in zip(*scores["no_coverage"], strict=True):
        outputs = (
            encoder(**tokenizer(line, return_tensors="pt"), output_hidden_states=True)
            for line in lines
        )
        states = [output.hidden_states[1][0, 1:-1].detach() for output in outputs]
        token_states.append([*map(Whitener.fit(torch.cat(states), True, True), states)])
    for key, source_states, target_states in zip(scores["no_coverage"], *token_states, strict=True):
        cosines = torch.cosine_similarity(source_states[:, None], target_states, dim=2).clamp(
            min=0.05
        )
        coverage = min(float(cosines.amax(axis).log().mean()) for axis in (0, 1))
        assert scores["defaults"][key] == pytest.approx(
            scores["no_coverage"][key] + 0.5 * coverage, abs=0.02
        )
