import pytest
from torch import nn

from fairseq_umt.optim import schedule
from fairseq_umt.optim.adam import AdamConfig, UmtAdam
from fairseq_umt.optim.schedule import ScheduleConfig, UmtSchedule


def build_scheduler(**settings):
    optimizer = UmtAdam(AdamConfig(), nn.Linear(1, 1).parameters())
    return UmtSchedule(ScheduleConfig(warmup_updates=100, lr=[2.0], **settings), optimizer)


def test_step_update_warms_up_then_decays():
    assert [*map(build_scheduler().step_update, (49, 99, 399))] == pytest.approx([1, 2, 1])
    assert [
        *map(build_scheduler(decay_updates=1000).step_update, (250, 1000, 2000))
    ] == pytest.approx([1.5, 0, 0])


def test_load_state_dict_excludes_time_between_runs(monkeypatch):
    now = [0]
    monkeypatch.setattr(schedule.time, "monotonic", lambda: now[0])
    first = build_scheduler(decay_hours=1)
    now[0] = 900
    state = first.state_dict()
    now[0] = 50_000
    second = build_scheduler(decay_hours=1)
    second.load_state_dict(state)
    now[0] += 900
    assert second.step_update(500) == pytest.approx(1)
