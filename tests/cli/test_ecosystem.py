"""fairseq's other commands, and data that this project did not prepare."""

import shutil

import pytest
import sacrebleu
import sentencepiece
from commands import (
    parse_generate_output,
    parse_log_records,
    run_command,
    run_fairseq,
    run_training,
)

from fairseq_umt import USER_DIR
from fairseq_umt.checkpoints.checkpoint import Checkpoint, load_state
from fairseq_umt.data.dataset import CorpusKey, PreparedDataset
from fairseq_umt.data.tokenizers import DictionaryTokenizer
from fairseq_umt.errors import InputError


@pytest.mark.parametrize("task", ["unsupervised_translation", "xlm_pretrain"])
def test_hydra_train_applies_task_defaults_and_logs_to_tensorboard(data, tmp_path, task):
    settings = {
        "+task._name": task,
        "+task.data": data,
        "+model._name": "umt_tiny",
        "common.user_dir": USER_DIR,
        "common.tensorboard_logdir": tmp_path / "board",
        "common.log_interval": 1,
        "dataset.max_tokens": 300,
        "optimization.max_update": 2,
        "optimization.clip_norm": 3,
        "checkpoint.save_dir": tmp_path,
    }
    run_command("fairseq-hydra-train", *(f"{a}={b}" for a, b in settings.items()), cwd=tmp_path)
    stored = load_state(tmp_path / "checkpoint_best.pt")["cfg"]
    assert (stored["optimizer"]["_name"], stored["optimization"]["clip_norm"]) == ("umt_adam", 3)
    assert stored["lr_scheduler"]["lr"] == [pytest.approx(0.4 / 192)]
    assert Checkpoint.open(tmp_path).num_updates == 2
    for split in ("train_inner", "valid"):
        (events,) = (tmp_path / "board" / split).iterdir()
        assert b"nll_loss" in events.read_bytes()


@pytest.fixture(scope="module")
def segmented_text(text, data, tmp_path_factory):
    """The texts, segmented into subwords by an external tool."""
    directory = tmp_path_factory.mktemp("segmented")
    model = sentencepiece.SentencePieceProcessor(str(data / "sentencepiece.model"))
    for path in text.iterdir():
        lines = model.encode(path.read_text().splitlines(), out_type=str)
        (directory / path.name).write_text("".join(" ".join(line) + "\n" for line in lines))
    return directory


def test_train_and_generate_accept_preprocessed_pairs(segmented_text, text, command, tmp_path):
    splits = {"train": "pairs", "valid": "valid", "test": "test"}
    prefixes = [f"--{split}pref={segmented_text / name}" for split, name in splits.items()]
    run_command(
        "fairseq-preprocess", "-s", "ulmi", "-t", "avo", *prefixes, "--destdir", tmp_path / "bin"
    )
    schedule = "--max-update", 400, "--decay-updates", 400, "--warmup-updates", 50, "--dropout", 0
    quiet = "--validate-interval", 99, "--save-interval", 99
    run_training(tmp_path / "bin", tmp_path, *schedule, *quiet, task="aligned_transfer")
    flags = "--path", tmp_path / "checkpoint_best.pt"
    output = parse_generate_output(
        run_fairseq("generate", tmp_path / "bin", *flags, task="aligned_transfer"), "D"
    )
    references = (text / "test.avo").read_text().splitlines()
    assert sacrebleu.corpus_bleu(output, [references]).score > 30
    translate = "translate", tmp_path, "--from", "ulmi", "--to", "avo"
    translated = command(*translate, stdin=(segmented_text / "test.ulmi").read_bytes()).splitlines()
    assert sacrebleu.corpus_bleu(translated, [output]).score > 90


def test_train_accepts_preprocessed_monolingual_text(segmented_text, data, command, tmp_path):
    directory = tmp_path / "bin"
    for suffix, output_flags in (
        ("", ["-s", "avo", "--destdir", directory]),
        (".ulmi", ["--destdir", directory / "ulmi"]),
    ):
        prefixes = (
            f"--{split}pref={segmented_text / stem}{suffix}"
            for split, stem in (("train", "mono"), ("valid", "valid"))
        )
        run_command(
            "fairseq-preprocess",
            "--only-source",
            *prefixes,
            "--srcdict",
            data / "dict.txt",
            *output_flags,
        )
    shutil.copy(data / "sentencepiece.model", directory)
    dataset = PreparedDataset.open(directory)
    assert {*dataset.corpus_keys} == {
        CorpusKey(a, (b,)) for a in ("train", "heldout") for b in ("avo", "ulmi")
    }
    line = (segmented_text / "mono.ulmi").read_text().splitlines()[7].split()
    (ids,) = dataset.open_corpus(CorpusKey("train", ("ulmi",))).iter_sentences([7])
    assert [dataset.vocabulary.subwords[id_] for id_ in ids] == line

    assert (
        "round_trip"
        in parse_log_records(run_training(directory, tmp_path / "a", "--max-update", 1), "valid")[0]
    )
    output = run_training(directory, tmp_path / "b", "--max-update", 1, task="xlm_pretrain")
    assert "mlm_loss" in parse_log_records(output, "train_inner")[0]
    assert "is only read" in command("word-by-word", directory, fails=True)

    for path in (directory / "dict.avo.txt", directory / "ulmi" / "dict.txt"):
        path.write_text("".join(path.read_text().splitlines(keepends=True)[:20]))
    with pytest.raises(InputError, match="made with a larger dictionary"):
        PreparedDataset.open(directory).get_token_counts(["avo"])


@pytest.mark.parametrize(
    ("subwords", "segmented"),
    [
        (["▁h", "▁hund", "e", "und", "▁", "n"], "▁hund e ▁ und"),
        (["h@@", "hund@@", "e", "und", "n"], "hund@@ e und"),
        (["hunde", "und"], "hunde und"),
    ],
)
def test_dictionary_tokenizer_encodes_raw_and_segmented_text_equally(subwords, segmented):
    tokenizer = DictionaryTokenizer.from_subwords(subwords)
    raw_ids, segmented_ids, special_ids = tokenizer.encode(["hunde und", segmented, "</s>"])
    assert [tokenizer.subwords[id_] for id_ in raw_ids] == segmented.split()
    assert (segmented_ids, tokenizer.decode(raw_ids), min(special_ids)) == (raw_ids, "hunde und", 3)
