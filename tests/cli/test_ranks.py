"""Two ranks over gloo on the loopback interface."""

import os
import socket
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from commands import (
    SMALL_MODEL,
    load_flat_weights,
    parse_log_records,
    run_command,
    run_training,
    start_command,
)

from fairseq_umt import USER_DIR
from fairseq_umt.checkpoints.checkpoint import Checkpoint
from fairseq_umt.embeddings.sentence.encoder import SentenceEncoder
from fairseq_umt.mining import neighbors
from fairseq_umt.storage.shards import ShardStore

DETERMINISTIC_FLAGS = (
    "--dropout",
    0,
    "--precision",
    "fp32",
    "--warmup-updates",
    1,
    "--adam-eps",
    1e-4,
)


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def run_torchrun(program, *arguments, **options):
    launch = "--nproc-per-node", 2, "--master-addr", "127.0.0.1", "--master-port", find_free_port()
    program = Path(sys.executable).with_name(program)
    return run_command("torchrun", *launch, "--no-python", program, *arguments, **options)


@pytest.mark.parametrize(
    ("task", "flags"),
    [
        ("unsupervised_translation", ["--denoising-weight", "0:1,2:0"]),
        ("xlm_pretrain", ["--tlm-weight", "0:1,2:0", "--tokens-per-sample", 32]),
        ("aligned_transfer", ["-s", "avo", "-t", "ulmi"]),
    ],
)
def test_two_ranks_match_gradient_accumulation(data, tmp_path, task, flags):
    flags = *flags, *DETERMINISTIC_FLAGS, "--max-update", 3, "--max-tokens-valid", 1700
    (tmp_path / "fairseq").mkdir()  # must not shadow the installed package
    (tmp_path / "fairseq" / "__init__.py").write_text("raise ImportError")
    common = data, "--task", task, *SMALL_MODEL, "--max-tokens", 400, "--log-format", "json"
    path_flags = "--user-dir", os.path.relpath(USER_DIR, tmp_path), "--save-dir", "two", "--cpu"
    distributed_output = run_torchrun("fairseq-train", *common, *flags, *path_flags, cwd=tmp_path)
    single_output = run_training(data, tmp_path / "one", *flags, "--update-freq", 2, task=task)
    one, two = (
        load_flat_weights(tmp_path / name / "checkpoint_last.pt") for name in ("one", "two")
    )
    torch.testing.assert_close(one, two, atol=1e-4, rtol=0)
    assert parse_log_records(distributed_output, "valid")[0]["loss"] == pytest.approx(
        parse_log_records(single_output, "valid")[0]["loss"], abs=0.01
    )


def start_ranks(data, save_directory, *flags):
    """Starts two ranks as a cluster scheduler does, without a supervising process."""
    address = f"tcp://127.0.0.1:{find_free_port()}"
    task = data, "--user-dir", USER_DIR, "--task", "unsupervised_translation", *SMALL_MODEL, "--cpu"
    world = "--distributed-world-size", 2, "--distributed-no-spawn", "--distributed-init-method"
    common = (
        *task,
        *world,
        address,
        "--save-dir",
        save_directory,
        "--distributed-backend",
        "gloo",
        *flags,
    )
    return [
        start_command("fairseq-train", *common, "--distributed-rank", rank) for rank in range(2)
    ]


def test_ranks_survive_odd_batch_count_and_exit_with_killed_peer(command, text, tmp_path):
    small = f"--mono=avo={text}/valid.avo", f"--mono=ulmi={text}/test.ulmi"
    command("prepare", *small, "--out", "data")
    flags = "--batch-size", 33, "--num-workers", 2, "--max-epoch", 9999  # 97 lines in three batches
    first, second = start_ranks(tmp_path / "data", tmp_path, *flags, "--no-last-checkpoints")
    try:
        deadline = time.monotonic() + 200
        while not (tmp_path / "checkpoint2.pt").exists():
            assert first.poll() is None and time.monotonic() < deadline
            time.sleep(0.05)
        second.kill()
        first.communicate(timeout=60)
    finally:
        first.kill(), second.kill()
    assert first.returncode > 0
    assert Checkpoint.open(tmp_path / "checkpoint2.pt").num_updates == 4


def test_unsupported_backend_is_rejected_on_every_rank(data, tmp_path):
    for rank in start_ranks(data, tmp_path, "--ddp-backend", "pytorch_ddp"):
        assert b"error: --ddp-backend must be legacy_ddp" in rank.communicate(timeout=200)[1]


@pytest.fixture
def corpora(text, tmp_path):
    """Writes two corpora; the first spans two shards."""
    (tmp_path / "avo").write_text(
        (text / "mono.avo").read_text() * 3 + (text / "pairs.avo").read_text()
    )
    (tmp_path / "ulmi").write_text((text / "pairs.ulmi").read_text())


def test_embed_and_mine_on_two_ranks_match_one_process(command, corpora, translator, tmp_path):
    for name, flags in (("embed", ["avo", "--whiten"]), ("mine", ["avo", "ulmi"])):
        command(name, *flags, "--model", translator, "--out", "one", "--overwrite")
        shared = name, *flags, "--model", translator, "--out", "two", "--overwrite"
        run_torchrun("fairseq-umt", *shared, cwd=tmp_path)
        assert (tmp_path / "one").read_bytes() == (tmp_path / "two").read_bytes()
    assert len((tmp_path / "two").read_text().splitlines()) > 1000
    assert sorted(path.name for path in tmp_path.iterdir()) == ["avo", "one", "two", "ulmi"]


def test_mine_reuses_finished_shards_only_for_same_input(
    command, corpora, translator, tmp_path, monkeypatch
):
    embed, search = SentenceEncoder.__call__, neighbors.find_nearest_neighbors
    calls, crash_at = [], None

    def record_calls(original, name):
        def function(*arguments, **options):
            if len(arguments[1]):
                calls.append(name)
                if len(calls) == crash_at:
                    raise KeyboardInterrupt
            return original(*arguments, **options)

        return function

    monkeypatch.setattr(SentenceEncoder, "__call__", record_calls(embed, "embed"))
    monkeypatch.setattr(neighbors, "find_nearest_neighbors", record_calls(search, "search"))
    monkeypatch.setattr(neighbors, "_ROWS_PER_SHARD", 4000)

    def run_mine(output_name, *flags, fails=False):
        calls.clear()
        command(
            "mine", "avo", "ulmi", "--model", translator, "--out", output_name, *flags, fails=fails
        )
        return " ".join(calls)

    assert run_mine("whole") == "embed embed embed search search"
    crash_at = 5
    for output_name in ("resumed", "changed"):
        run_mine(output_name, fails=True)
    crash_at = None
    assert run_mine("resumed") == "search"
    assert (tmp_path / "resumed").read_bytes() == (tmp_path / "whole").read_bytes()
    assert run_mine("changed", "--layer", 0) == "embed embed embed search search"


def test_shard_store_assigns_shards_round_robin(tmp_path, monkeypatch):
    monkeypatch.setattr(ShardStore, "wait_for_ranks", lambda _: None)
    for rank in (1, 2, 0):
        results = ShardStore(tmp_path, rank, 3).map(
            [("", lambda rank_id=rank: [np.array(rank_id)])] * 7
        )
    assert [int(rank) for (rank,) in results] == [0, 1, 2, 0, 1, 2, 0]
