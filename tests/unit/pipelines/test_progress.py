import logging
import time

import pytest

from fairseq_umt.pipelines import progress
from fairseq_umt.pipelines.progress import StageStatus
from fairseq_umt.pipelines.runner import Stage, open_runner


def test_estimate_seconds_left_converges_on_slow_machine():
    """Ten stages that are estimated at 100 s take 300 s each."""
    for index in range(1, 10):
        status = StageStatus("", 100, 100 * (9 - index), 300 * index, 100 * index, False)
        assert status.estimate_seconds_left(50) == pytest.approx(300 * (10 - index) - 50, rel=0.15)


def test_estimate_seconds_left_grows_while_stage_is_overdue():
    status = StageStatus("", 100, 200, 0, 0, has_time_limit=False)
    assert status.estimate_seconds_left(1000) > status.estimate_seconds_left(200) > 200


def test_estimate_seconds_left_counts_down_to_time_limit():
    status = StageStatus("", 60, 540, 100, 10, has_time_limit=True)
    assert status.estimate_seconds_left(250) == 350


def test_progress_logs_plain_lines_to_redirected_stderr_and_log_file(
    tmp_path, monkeypatch, capsys, caplog
):
    caplog.set_level(logging.INFO, "fairseq_umt")
    logging.getLogger("fairseq_umt").addHandler(logging.StreamHandler())
    monkeypatch.setattr(progress, "_REFRESH_SECONDS", 0.01)
    monkeypatch.setattr(progress, "_LOG_INTERVAL_SECONDS", 0.01)

    def train():
        runner.progress.update_stage(" (update 50)", seconds_left=600)
        deadline = time.monotonic() + 10
        while "update 50" not in caplog.text and time.monotonic() < deadline:
            time.sleep(0.01)

    stages = [Stage("a", "warm-up", train, 300, 288), Stage("b", "final", dict, 900, 888)]
    with open_runner(tmp_path, {}) as runner:
        runner.run_stages(lambda: stages)
    lines = capsys.readouterr().err.removesuffix("\n").split("\n")
    assert all(map(str.isprintable, lines))
    assert lines[0] == "[1/2] warm-up: about 20 min left in total"
    assert "[1/2] warm-up: about 25 min left in total (update 50)" in lines
    assert "[2/2] final: about 15 min left in total" in lines
    logged_lines = (tmp_path / "progress.log").read_text().splitlines()
    assert sorted(line.split(" ", 2)[2] for line in logged_lines) == sorted(lines)
