"""Killed commands, full disks and malicious files."""

import multiprocessing
import pickle
import random
import resource
import shutil
import time
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from commands import build_mono_flags, run_training
from forks import limit_file_size

from fairseq_umt.cli import main
from fairseq_umt.embeddings.word.files import write_word_vectors
from fairseq_umt.storage.atomic import atomic_write
from fairseq_umt.text.readers import MAX_LINE_BYTES

COMMANDS = "prepare", "embed", "mine", "score", "vectors", "map", "import"


@pytest.fixture
def arguments(request, text, translator, tmp_path):
    """The arguments, without `--out`, of a command whose output is deterministic."""
    words, vectors = [f"w{index}" for index in range(300)], torch.randn(300, 16)
    write_word_vectors(tmp_path / "x.vec", words, vectors)
    (tmp_path / "known").write_text("".join(f"{word} {word}\n" for word in words))
    corpora = text / "pairs.avo", text / "pairs.ulmi", "--model", translator
    return request.param, *{
        "prepare": build_mono_flags(text),
        "embed": [text / "mono.avo", "--model", translator],
        "mine": corpora,
        "score": corpora,
        "vectors": [text / "pairs.avo", "--epochs", 2],
        "map": ["x.vec", "x.vec", "--method", "procrustes", "--dictionary", "known"],
        "import": [translator],
    }[request.param]


def read_tree(path):
    return (
        {file.name: read_tree(file) for file in path.iterdir()}
        if path.is_dir()
        else path.read_bytes()
    )


def run_and_kill(seconds, *arguments):
    """Kills a command after `seconds`. Forking skips start-up, so the kill interrupts its work."""
    process = multiprocessing.get_context("fork").Process(
        target=main, args=([*map(str, arguments)],)
    )
    process.start()
    process.join(seconds)
    process.kill()
    process.join()


def measure_seconds(command, *arguments):
    start_time = time.monotonic()
    command(*arguments)
    return time.monotonic() - start_time


@pytest.mark.parametrize("arguments", COMMANDS, indirect=True)
def test_killed_command_leaves_no_partial_output(command, arguments, tmp_path):
    seconds, output_path = (
        measure_seconds(command, *arguments, "--out", "whole"),
        tmp_path / "new" / "out",
    )
    for _ in range(4):
        run_and_kill(random.uniform(0.1, 1) * seconds, *arguments, "--out", output_path)
        if output_path.exists():
            assert read_tree(output_path) == read_tree(tmp_path / "whole")
            if output_path.is_dir():
                shutil.rmtree(output_path)
            else:
                output_path.unlink()
    command(*arguments, "--out", output_path)
    assert read_tree(output_path.parent) == {"out": read_tree(tmp_path / "whole")}


def test_smt_resumes_after_repeated_kills(command, text, tmp_path):
    corpus_flags = f"--mono=avo={text}/pairs.avo", f"--mono=ulmi={text}/pairs.ulmi"
    for name in ("avo", "ulmi"):
        command("vectors", text / f"mono.{name}", "--epochs", 8, "--dim", 24, "--out", name)
    arguments = "smt", *corpus_flags, "--vectors=avo=avo", "--vectors=ulmi=ulmi", "--sentences", 300
    arguments = *arguments, "--rounds", 1, "--out", "smt"
    first_mtimes = {}
    for kill_count in range(1, 40):
        run_and_kill(random.uniform(0.5, 1) * 1.5**kill_count / 3, *arguments)
        for path in (tmp_path / "smt").glob("table-0.npz"):
            first_mtimes.setdefault(path.name, path.stat().st_mtime_ns)
        if (tmp_path / "smt" / "table-1.npz").exists():
            break
    command(*arguments)
    assert kill_count > 2 and not [*(tmp_path / "smt").glob(".*.partial")]
    assert first_mtimes["table-0.npz"] == (tmp_path / "smt" / "table-0.npz").stat().st_mtime_ns
    sentence = (text / "test.avo").read_bytes().splitlines()[0]
    assert command("translate", "smt", "--from", "avo", "--to", "ulmi", stdin=sentence).endswith(
        ".\n"
    )


@pytest.mark.parametrize("arguments", COMMANDS, indirect=True)
def test_command_on_full_disk_fails_without_output(command, arguments, tmp_path):
    before = read_tree(tmp_path)
    limit_file_size()
    try:
        error = command(*arguments, "--out", "out", fails=True)
    finally:
        limit_file_size(resource.RLIM_INFINITY)
    assert error.startswith("error: ") and "File too large" in error
    assert read_tree(tmp_path) == before


def test_training_on_full_disk_keeps_last_checkpoint(data, translator, tmp_path):
    shutil.copy(translator, tmp_path / "checkpoint_last.pt")
    flags = "--max-update", 701, "--disable-validation"
    with pytest.raises(AssertionError, match="File too large"):
        run_training(data, tmp_path, *flags, preexec_fn=partial(limit_file_size, 100_000))
    assert (tmp_path / "checkpoint_last.pt").read_bytes() == translator.read_bytes()


def test_import_rejects_output_being_written(command, translator, tmp_path):
    with atomic_write(tmp_path / "out") as first:
        first.write_text("mine")
        assert "another command is writing" in command(
            "import", translator, "--out", "out", fails=True
        )
    assert (tmp_path / "out").read_text() == "mine"


class MaliciousPickle:
    def __reduce__(self):
        return Path.touch, (Path("ran").absolute(),)


def test_loaders_reject_pickled_code(command, data, text, hugging_face, tmp_path):
    pickle.loads(pickle.dumps(MaliciousPickle()))
    (tmp_path / "ran").unlink()  # proves that an unsafe load is detectable

    torch.save({"model": MaliciousPickle()}, "checkpoint_last.pt")
    assert "safe loader" in command("translate", ".", "--from", "a", "--to", "b", fails=True)
    assert "safe loader" in run_training(data, tmp_path, fails=True)

    hub = shutil.copytree(hugging_face("bert"), tmp_path / "hub")
    (hub / "model.safetensors").unlink()
    torch.save({"weight": MaliciousPickle()}, hub / "pytorch_model.bin")
    assert "more than weights" in command("import", hub, "--out", "out", fails=True)

    np.save("x.npy", np.array([MaliciousPickle()]))
    corpora = text / "test.avo", text / "test.ulmi", "--vectors", "x.npy", "x.npy"
    assert "x.npy: does not hold" in command("mine", *corpora, "--out", "out", fails=True)

    smt_directory = shutil.copytree(
        Path(__file__).parents[1] / "stored" / "smt-1", tmp_path / "smt"
    )
    for table in smt_directory.glob("table-*.npz"):
        np.savez(table, sources=np.array([MaliciousPickle()]))
    translate = "translate", smt_directory, "--from", "avo", "--to", "ulmi"
    assert "is damaged" in command(*translate, stdin=b"Ve", fails=True)
    assert not (tmp_path / "ran").exists()


def test_command_rejects_input_over_limit(command, text, tmp_path):
    (tmp_path / "long").write_bytes(b"fine\n" + b"a " * MAX_LINE_BYTES)
    assert "long: line 2 is longer than 16 MiB" in command(
        "prepare", "--mono=a=long", "--out", "out", fails=True
    )
    prepare_arguments = "prepare", *build_mono_flags(text), "--vocab-size", 10**7, "--out", "out"
    assert "must be at most 1,000,000" in command(*prepare_arguments, fails=True)
    mine_arguments = "mine", "long", "long", "--vectors", "x", "y", "-k", 129, "--out", "out"
    assert "between 1 and 128" in command(*mine_arguments, fails=True)


def test_import_rejects_original_xlm_checkpoint(command):
    torch.save({"model": {"embeddings.weight": torch.ones(3, 2)}, "dico_id2word": {}}, "mlm.pth")
    assert "mlm.pth: not a fairseq-umt checkpoint" in command(
        "import", "mlm.pth", "--out", "out", fails=True
    )
