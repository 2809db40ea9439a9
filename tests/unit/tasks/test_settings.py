import pytest
from commands import build_task


@pytest.mark.parametrize(("update_frequency", "is_warned"), [(1, True), (4, False)])
def test_resolve_training_config_warns_on_small_updates(data, caplog, update_frequency, is_warned):
    build_task(data, "--max-tokens", 200, "--update-freq", update_frequency)
    assert ("updates of 200 tokens rarely learn" in caplog.text) == is_warned
