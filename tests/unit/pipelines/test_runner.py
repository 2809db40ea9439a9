import json
from functools import partial

import pytest

from fairseq_umt.errors import InputError
from fairseq_umt.pipelines.runner import Stage, open_runner


def read_tree(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


def run_functions(runner, **functions):
    runner.run_stages(lambda: [Stage(key, key, function, 1) for key, function in functions.items()])


def raise_input_error():
    raise InputError("bad input")


def test_open_runner_rejects_second_command_before_during_and_after_stages(tmp_path):
    def assert_rejected():
        expected = read_tree(tmp_path)
        with pytest.raises(InputError, match="another command"), open_runner(tmp_path, {}):
            pass
        assert read_tree(tmp_path) == expected
        return "rejected"

    with open_runner(tmp_path, {}) as runner:
        assert_rejected()
        run_functions(runner, first=assert_rejected, second=assert_rejected)
        assert_rejected()
    with open_runner(tmp_path, {}) as runner:
        assert [runner.get_result(key) for key in ("first", "second")] == ["rejected"] * 2


def test_run_stages_resumes_after_last_finished_stage(tmp_path):
    calls = []
    first, second = (partial(calls.append, key) for key in ("first", "second"))
    with pytest.raises(InputError, match="bad input"), open_runner(tmp_path, {}) as runner:
        (tmp_path / "output").touch()
        run_functions(runner, first=first, second=raise_input_error)
    with open_runner(tmp_path, {}) as runner:
        run_functions(runner, first=first, second=second)
    assert calls == ["first", "second"]


def test_open_runner_removes_directory_after_bad_input_without_output(tmp_path):
    with pytest.raises(InputError, match="bad input"), open_runner(tmp_path / "out", {}) as runner:
        run_functions(runner, first=raise_input_error)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("progress.log", "another program's", "already exists"),
        ("run.json", "{", "damaged"),
        ("run.json", json.dumps({"format": 2}), "run format 2"),
        ("run.json", json.dumps({"format": 1, "identity": {"--seed": 2}}), "different --seed"),
    ],
)
def test_open_runner_rejects_unusable_directory_and_keeps_it(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message), open_runner(tmp_path, {"--seed": 1}):
        pass
    assert (tmp_path / name).read_text() == content
