"""Opens and resumes a sample of each version of each stored format, in the demo's languages."""

import json
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from commands import parse_log_records, run_training

from fairseq_umt import load
from fairseq_umt.checkpoints.checkpoint import Checkpoint, load_state
from fairseq_umt.data.dataset import PreparedDataset
from fairseq_umt.embeddings.sentence.loading import load_embedder
from fairseq_umt.nn.transformer import Transformer
from fairseq_umt.pipelines import run
from fairseq_umt.smt.language_model import LanguageModel
from fairseq_umt.smt.phrase_table import PhraseTable
from fairseq_umt.smt.translator import PhraseBasedTranslator
from fairseq_umt.smt.vocabulary import WordVocabulary

STORED = Path(__file__).parents[1] / "stored"
LINE = "To pose soso neko to kepa vota so ve tevo."


@pytest.mark.parametrize(
    ("sample", "task", "line", "translation", "updates"),
    [
        (
            "version-1",
            "unsupervised_translation",
            "To pe pate po noko to kevo naso.",
            "iiiiiiiiiiiiiu...",
            40,
        ),
        ("version-2", "aligned_transfer", LINE, "Guiiiiiiiiiiiiiuuuuuu...", 30),
    ],
)
def test_stored_checkpoint_translates_and_resumes(
    tmp_path, sample, task, line, translation, updates
):
    shutil.copy(STORED / sample / "checkpoint_last.pt", tmp_path)
    assert load(tmp_path, precision="fp32").engine.translate([line], "avo", "ulmi") == [translation]
    flags = "--max-update", updates + 1, "--disable-validation"
    output = run_training(
        STORED / sample / "data", tmp_path, *flags, model=["--arch", "umt"], task=task
    )
    assert [log["num_updates"] for log in parse_log_records(output, "train_inner")] == [updates + 1]


def test_load_reproduces_phrase_based_translation():
    assert load(STORED / "smt-1").translate([LINE], "avo", "ulmi") == [
        "Gu gumi rymi gu gyri vota zydy li migi."
    ]


def test_resume_reuses_saved_config(command, tmp_path, monkeypatch):
    shutil.copytree(STORED / "run-1", tmp_path, dirs_exist_ok=True)
    calls = []
    monkeypatch.setattr(
        run, "train_model", lambda _, directory, config, __: calls.append((directory.name, config))
    )
    texts = "--mono=avo=avo", "--mono=ulmi=ulmi", "--vocab-size", 60, "--no-word-by-word"
    command("run", *texts, "--out", "run")
    assert [name for name, _ in calls] == ["pretraining", "checkpoints"]
    assert calls[1][1].max_tokens == 512


def read_expected(sample):
    """Returns the outputs that the release which wrote `sample` computed from it."""
    return json.loads((STORED / sample / "expected.json").read_text())


def read_files(directory):
    """Returns the contents of the files under `directory`, except for hidden ones and logs."""
    paths = (path for path in directory.rglob("[!.]*") if path.is_file())
    return {path: path.read_bytes() for path in paths if path.suffix != ".log"}


@pytest.mark.parametrize(("name", "flags"), [("all", []), ("frozen", ["--freeze", "encoder"])])
def test_resume_with_optimizer_state_reproduces_losses(tmp_path, name, flags):
    sample, expected = STORED / "optimizer-2", read_expected("optimizer-2")[name]
    shutil.copy(sample / name / "checkpoint_last.pt", tmp_path)
    schedule = "--lr", 0.02, "--warmup-updates", 3, "--max-update", 18
    flags = *flags, *schedule, "--precision", "fp32", "--disable-validation"
    flags += "--augment-fraction", 0  # the sample was trained without it
    output = run_training(sample / "data", tmp_path, *flags, model=["--arch", "umt"])
    for entry, metrics in zip(parse_log_records(output, "train_inner"), expected, strict=True):
        assert {key: entry[key] for key in metrics} == pytest.approx(metrics, abs=0.002)


@pytest.mark.parametrize(
    ("sample", "directory"), [("encoder-2", "encoder-2"), ("adapt-1", "adapt-1/adapted")]
)
def test_embed_reproduces_stored_vectors(sample, directory):
    expected = read_expected(sample)
    vectors = load_embedder(STORED / directory, precision="fp32")(expected["lines"])
    np.testing.assert_allclose(vectors, expected["vectors"], atol=1e-4)


def test_export_reads_stored_encoder(command):
    command("export", STORED / "encoder-2", "--format", "huggingface", "--out", "exported")
    expected = read_expected("encoder-2")
    vectors = load_embedder("exported", precision="fp32")(expected["lines"])
    np.testing.assert_allclose(vectors, expected["vectors"], atol=1e-4)


def test_mine_applies_stored_mining_defaults(command, tmp_path):
    sample = STORED / "adapt-1"
    model = "--model", sample / "adapted", "--precision", "fp32"
    command("mine", sample / "avo", sample / "ulmi", *model, "--out", "pairs")
    rows = [line.split("\t") for line in (tmp_path / "pairs").read_text().splitlines()[:3]]
    assert [[pytest.approx(float(score), abs=1e-3), *pair] for score, *pair in rows] == (
        read_expected("adapt-1")["best_pairs"]
    )


def test_adapt_resumes_stored_directory(command, tmp_path):
    shutil.copytree(STORED / "adapt-1", tmp_path, dirs_exist_ok=True)
    output = tmp_path / "adapted"
    finished = read_files(output / "mlm") | read_files(output / "round-1")
    model = "--model", STORED / "encoder-2", "--layer", 1, "--precision", "fp32", "--cpu"
    stages = "--mlm-updates", 2, "--round-updates", 2, "--mined-share", 0.1, "--rounds", 2
    command("adapt", "avo", "ulmi", *model, *stages, "--out", "adapted")
    assert read_files(output / "mlm") | read_files(output / "round-1") == finished
    name = "encoder.0.expand.weight"
    result, second_round, first_round = (
        Checkpoint.open(path).weights[name]
        for path in (output, output / "round-2", output / "round-1")
    )
    assert torch.equal(result, second_round) and not torch.equal(result, first_round)


@pytest.fixture
def hybrid_run(tmp_path):
    """A finished run. To keep it small, `umt_nano` was redefined as one layer of dimension 8."""
    shutil.copytree(STORED / "hybrid-run-1", tmp_path, dirs_exist_ok=True)
    shutil.unpack_archive(tmp_path / "run.tar.xz", tmp_path, filter="data")
    return tmp_path / "run"


def test_load_reproduces_both_engines_of_hybrid_run(hybrid_run):
    expected = read_expected("hybrid-run-1")
    for path, engine in ((hybrid_run, "phrase_based"), (hybrid_run / "checkpoints", "neural")):
        outputs = load(path, precision="fp32").translate(expected["lines"], "avo", "ulmi")
        # The front end gives each sentence the capital of its source.
        assert outputs == [line[0].upper() + line[1:] for line in expected[engine]]


def test_run_resumes_finished_hybrid_run(command, hybrid_run):
    texts = "--mono=avo=avo", "--mono=ulmi=ulmi", "--vocab-size", 70
    arguments = "run", *texts, "--smt", "--arch", "umt_nano", "--cpu", "--out", "run"
    files, update_count = read_files(hybrid_run), Checkpoint.open(hybrid_run).num_updates
    command(*arguments, "--minutes", 0.3)
    assert read_files(hybrid_run) == files

    # `--arch umt` takes the redefined sizes from the checkpoint.
    state = json.loads((hybrid_run / "run.json").read_text())
    state["stages"]["sizing"]["result"]["arch"] = "umt"
    (hybrid_run / "run.json").write_text(json.dumps(state))
    system_files = read_files(hybrid_run / "smt")
    command(*arguments, "--minutes", 0.35)
    assert Checkpoint.open(hybrid_run / "checkpoints/checkpoint_last.pt").num_updates > update_count
    assert read_files(hybrid_run / "smt") == system_files


@pytest.mark.parametrize("sample", ["optimizer-2/all", "version-2", "adapt-1/adapted"])
def test_checkpoint_keys_match_stored_sample(sample):
    checkpoint = Checkpoint.open(STORED / sample)
    stored = torch.load(checkpoint.path)
    written = checkpoint.metadata.to_state()["fairseq_umt"]
    version_3_keys = {"sentence_head", "special_tokens"}
    assert written.keys() == stored["task_state"]["fairseq_umt"].keys() | version_3_keys
    for key in ("shape", "mining", "longest", "languages", "segmenter_kind", "fingerprint"):
        assert written[key] == stored["task_state"]["fairseq_umt"][key]
    model = Transformer(checkpoint.metadata.config)
    assert set(model.state_dict()) == set(stored["model"])


def test_untied_output_key_is_stable():
    checkpoint = Checkpoint.open(STORED / "optimizer-2" / "all")
    model = Transformer(replace(checkpoint.metadata.config, tied_output=False))
    assert set(model.state_dict()) == {*checkpoint.weights, "output_embeddings"}


def test_class_names_match_stored_checkpoints():
    """fairseq resumes a checkpoint only if the criterion and optimizer classes have its names."""
    import fairseq_umt.plugin  # noqa: F401, I001
    from fairseq.criterions import CRITERION_REGISTRY
    from fairseq.optim import OPTIMIZER_REGISTRY

    for sample, criterion in (
        ("optimizer-2/all", "umt_translation"),
        ("adapt-1/adapted/mlm", "umt_masked_lm"),
    ):
        (history,) = load_state(STORED / sample / "checkpoint_last.pt")["optimizer_history"]
        assert history["criterion_name"] == CRITERION_REGISTRY[criterion].__name__
        assert history["optimizer_name"] == OPTIMIZER_REGISTRY["umt_adam"].__name__


def test_save_reproduces_stored_manifests_and_arrays(hybrid_run, tmp_path):
    smt = hybrid_run / "smt"
    for path, save in (
        (hybrid_run / "data/data.json", PreparedDataset.open(hybrid_run / "data").save_manifest),
        (smt / "smt.json", PhraseBasedTranslator.open(smt).save),
        (
            smt / "words.avo.json",
            partial(WordVocabulary.load(smt / "words.avo.json").save, smt / "words.avo.json"),
        ),
    ):
        expected = json.loads(path.read_text())
        path.unlink()
        save()
        assert json.loads(path.read_text()) == expected
    for name, cls in (("table-3.npz", PhraseTable), ("language-model.avo.npz", LanguageModel)):
        cls.load(smt / name).save(tmp_path / name)
        np.testing.assert_equal(dict(np.load(tmp_path / name)), dict(np.load(smt / name)))
