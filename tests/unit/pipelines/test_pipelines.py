"""Whole commands on a tiny corpus, with their slow components replaced."""

import json
import shutil
from pathlib import Path

import pytest
import torch

from fairseq_umt import InputError, load
from fairseq_umt.data.dataset import CorpusKey, PreparedDataset
from fairseq_umt.embeddings.word import vecmap
from fairseq_umt.embeddings.word.spaces import WordVectors
from fairseq_umt.mining import config
from fairseq_umt.pipelines import auto_config, run, smt
from fairseq_umt.pipelines.demo.grammar import Grammar
from fairseq_umt.pipelines.word_by_word import decode_corpus

STORED = Path(__file__).parents[2] / "stored"
CHECKPOINT = STORED / "version-1" / "checkpoint_last.pt"


@pytest.fixture
def mono_flags(tmp_path, monkeypatch):
    """The second language is a cipher of the first, and gets the same word vectors."""
    grammar = Grammar(seed=1)
    text = "".join(f"{grammar.realize_frame(f, 'avo')}\n" for f in grammar.sample_frames(60))
    (tmp_path / "avo").write_text(text.lower())
    (tmp_path / "ulmi").write_text(text.lower().translate(str.maketrans("aeo", "iuy")))

    def generate_vectors(texts, _):
        for text in texts:
            words = [word for word, _ in text.counts.most_common(20)]
            vectors = torch.randn(20, 8, generator=torch.Generator().manual_seed(0))
            yield WordVectors.from_ranked_words(words, vectors)

    monkeypatch.setattr(smt, "train_vectors", generate_vectors)
    monkeypatch.setattr(vecmap, "_SEARCH", [(20, 1, 2)])
    monkeypatch.setattr(
        smt, "tune_weights", lambda _, weights, *__: [2 * weight for weight in weights]
    )
    return f"--mono=avo={tmp_path / 'avo'}", f"--mono=ulmi={tmp_path / 'ulmi'}"


def test_smt_keeps_edited_weights_when_repeated_and_extended(command, mono_flags, tmp_path):
    path = tmp_path / "out" / "smt.json"

    def build_system(rounds):
        command("smt", *mono_flags, "--sentences", 10, "--rounds", rounds, "--out", "out")
        return json.loads(path.read_text())

    tuned, system = build_system(0), build_system(1)
    assert tuned["weights"]["avo"] == [2 * weight for weight in system["weights"]["avo"]]
    system["weights"]["avo"][4] = 0.123
    path.write_text(json.dumps(system))
    assert build_system(1) == system
    assert build_system(2) == system | {"table": "table-2.npz"}


def test_run_heeds_cpu_and_precision_and_stores_no_paths(
    command, mono_flags, tmp_path, monkeypatch
):
    configs, encoders, encoder_class = [], [], config.SentenceEncoder

    def copy_checkpoint(_, directory, config, __):
        configs.append(config)
        directory.mkdir(exist_ok=True)
        shutil.copy(CHECKPOINT, directory)

    def create_encoder(*arguments, **keywords):
        encoders.append(encoder_class(*arguments, **keywords))
        return encoders[-1]

    def fail_on_gpu(*_):
        pytest.fail("the GPU was used")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_capability", fail_on_gpu)
    monkeypatch.setattr(auto_config, "_measure_peak_flops", lambda *_: 1e11)
    monkeypatch.setattr(smt.SmtPipeline, "_back_translate", copy_induced_table)
    monkeypatch.setattr(config, "SentenceEncoder", create_encoder)
    monkeypatch.setattr(run, "train_model", copy_checkpoint)
    monkeypatch.setattr(run, "select_translator", lambda *_: "translator")
    # The precision that `auto` does not choose on this machine.
    is_auto_bf16 = auto_config.select_dtype(torch.device("cpu")) == torch.bfloat16
    precision, dtype = ("fp32", torch.float32) if is_auto_bf16 else ("bf16", torch.bfloat16)
    flags = "--smt", "--mine", "--cpu", "--precision", precision, "--vocab-size", 60
    command("run", *mono_flags, *flags, "--out", tmp_path / "out")

    assert [(config.cpu, config.precision) for config in configs] == [(True, precision)] * 3
    assert [encoder._model.precision for encoder in encoders] == [dtype]
    for name in ("run.json", "smt/run.json", "smt/smt.json"):
        assert "/" not in (tmp_path / "out" / name).read_text()


@pytest.mark.parametrize("flag", ["--smt", "--no-smt"])
def test_run_enforces_dictionary(command, mono_flags, tmp_path, monkeypatch, flag):
    """Without `--smt`, the word mapping fails and the run falls back to pretraining."""

    def copy_checkpoint(_, directory, *__):
        directory.mkdir(exist_ok=True)
        shutil.copy(CHECKPOINT, directory)

    def fail_mapping(*_):
        raise run.MappingError("too little text")

    monkeypatch.setattr(auto_config, "_measure_peak_flops", lambda *_: 1e11)
    monkeypatch.setattr(smt.SmtPipeline, "_back_translate", copy_induced_table)
    monkeypatch.setattr(run, "add_word_by_word_pairs", fail_mapping)
    monkeypatch.setattr(run, "train_model", copy_checkpoint)
    (tmp_path / "words").write_text("ty to\npupupy ve\n")
    command("run", *mono_flags, flag, "--dictionary", "words", "--vocab-size", 60, "--out", "out")

    for directory in ["out", "out/checkpoints", *(["out/smt"] if flag == "--smt" else [])]:
        translator = load(directory)
        assert "pupupy" in translator.translate(["to sepa ve keve."], "avo", "ulmi")[0].lower()
        assert "ve" in translator.translate(["pupupy"], "ulmi", "avo")[0].lower()
    if flag == "--smt":
        dataset = PreparedDataset.open(tmp_path / "out" / "data")
        key = CorpusKey("synthetic", ("ulmi", "avo"))
        outputs, lines = (decode_corpus(dataset, key, name) for name in key.languages)
        counts = [line.split().count("ve") for line in lines]
        assert any(counts) and [output.count("pupupy") for output in outputs] == counts


def copy_induced_table(pipeline, round_number):
    shutil.copy(
        pipeline.directory / "table-0.npz", pipeline.directory / f"table-{round_number}.npz"
    )


@pytest.mark.parametrize("kind", ["neural", "phrase-based", "preferred"])
def test_readers_reject_newer_state_format(command, tmp_path, kind):
    directory = tmp_path / "model"
    if kind == "phrase-based":
        shutil.copytree(STORED / "smt-1", directory)
    else:
        shutil.copytree(STORED / "smt-1", directory / "smt")
        shutil.copy(CHECKPOINT, directory)
    if kind == "preferred":
        (directory / "smt" / "preferred").touch()
    (directory / "run.json").write_text(json.dumps({"experiment": "another program's file"}))
    assert load(directory).translate([""], "avo", "ulmi") == [""]

    (directory / "run.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(InputError, match="has run format 2"):
        load(directory)
    direction = "--from", "avo", "--to", "ulmi"
    for arguments in (
        ("translate", directory, *direction),
        ("export", directory, *direction, "--out", "exported"),
        ("export", directory, "--format", "moses", "--out", "exported"),
        ("embed", STORED / "run-1" / "avo", "--model", directory, "--out", "vectors.npy"),
    ):
        assert "has run format 2" in command(*arguments, fails=True)
