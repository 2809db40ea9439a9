import time

import sacrebleu
from commands import (
    build_mono_flags,
    format_file_pair,
    kill_once_written,
    parse_log_records,
    run_command,
    run_training,
)

from fairseq_umt.checkpoints.checkpoint import Checkpoint
from fairseq_umt.data.dataset import CorpusKey, PreparedDataset
from fairseq_umt.generation.neural import NeuralTranslator
from fairseq_umt.pipelines.word_by_word import decode_corpus


def test_word_by_word_initialization_learns_translation_without_parallel_text(text, tmp_path):
    data = tmp_path / "data"
    run_command("fairseq-umt", "prepare", *build_mono_flags(text), "--out", data)
    run_command("fairseq-umt", "word-by-word", data)
    schedule = (
        "--synthetic-updates",
        600,
        "--max-update",
        1000,
        "--decay-updates",
        1100,
        "--warmup-updates",
        50,
    )
    run_training(
        data,
        tmp_path,
        *schedule,
        "--denoising-weight",
        0,
        "--dropout",
        0,
        "--validate-interval",
        99,
        "--save-interval",
        99,
    )
    sources, references = (
        (text / f"test.{name}").read_text().splitlines() for name in ("ulmi", "avo")
    )
    outputs = NeuralTranslator(tmp_path).translate(sources, "ulmi", "avo")
    assert sacrebleu.corpus_bleu(outputs, [references]).score > 40


def test_run_resumes_after_sigkill(text, tmp_path):
    run = tmp_path / "my run é"
    command = "fairseq-umt", "run", *build_mono_flags(text), "--out", run, "--minutes", 1.2
    last = run / "checkpoints" / "checkpoint_last.pt"
    kill_once_written(last, *command)
    time.sleep(1)
    updates = Checkpoint.open(run / "checkpoints" / "checkpoint_best.pt").num_updates
    last.write_bytes(last.read_bytes()[:999])  # as if the kill had truncated the copy
    warm_up_log = (run / "warm-up" / "train.log").read_text()

    run_command(*command)
    assert (run / "warm-up" / "train.log").read_text() == warm_up_log
    assert (
        f"@ {updates} updates)"
        in (run / "checkpoints" / "train.log")
        .read_text()
        .partition("Loaded checkpoint " + str(last))[2]
    )

    modification_time = last.stat().st_mtime_ns
    run_command(*command)
    assert last.stat().st_mtime_ns == modification_time
    error = run_command(*command, "--parallel", format_file_pair(text, "valid"), fails=True)
    assert "was started with a different avo text" in error


def test_hybrid_run_mines_pairs_and_selects_better_translator(command, text, tmp_path):
    for name in ("avo", "ulmi"):
        (tmp_path / name).write_text(
            (text / f"mono.{name}").read_text() + (text / f"valid.{name}").read_text()
        )
    command(
        "run",
        "--mono=avo=avo",
        "--mono=ulmi=ulmi",
        "--smt",
        "--mine",
        0.01,
        "--minutes",
        0.1,
        "--out",
        "run",
    )
    log = parse_log_records((tmp_path / "run" / "checkpoints" / "train.log").read_text(), "train")[
        -1
    ]
    assert {name for name in log if name.endswith("_loss")} == {
        f"{name}_loss" for name in ("nll", "synthetic", "back_translation", "mined")
    }
    data = PreparedDataset.open(tmp_path / "run" / "data")
    sides = (
        decode_corpus(data, CorpusKey("mined", ("avo", "ulmi")), name) for name in ("avo", "ulmi")
    )
    mined_lines = (tmp_path / "run" / "mined" / "avo-ulmi.tsv").read_text().splitlines()
    assert mined_lines and {*zip(*sides, strict=True)} == {
        tuple(row.split("\t")[1:]) for row in mined_lines
    }

    def translate_with(model):
        direction = "--from", "ulmi", "--to", "avo"
        return command("translate", model, *direction, stdin=(text / "test.ulmi").read_bytes())

    assert translate_with("run") == translate_with("run/smt") != translate_with("run/checkpoints")
    assert "subwords" in command(
        "prepare", "--model=run", "--test", format_file_pair(text, "test"), "--out=new"
    )
