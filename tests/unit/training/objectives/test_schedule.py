import pytest

from fairseq_umt.errors import InputError
from fairseq_umt.training.objectives.schedule import WeightSchedule


def test_weight_schedule_interpolates_linearly():
    schedule = WeightSchedule("0:1,100000:0.1,300000:0")
    assert [*map(schedule, (0, 50_000, 200_000, 10**7))] == pytest.approx([1, 0.55, 0.05, 0])
    assert WeightSchedule("0.5")(99) == 0.5


@pytest.mark.parametrize(
    "text", ["", "fast", "-1", "nan", "5:1,2:0", "0:1,0:2", "0:1,2", "0.5:1", "1:2:3"]
)
def test_weight_schedule_rejects_malformed_value(text):
    with pytest.raises(InputError, match="--some-weight must be"):
        WeightSchedule(text, "--some-weight")
