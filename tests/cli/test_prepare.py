import pytest
from commands import build_mono_flags, format_file_pair, run_command


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        (b"", "empty"),
        (b"\n \n", "empty"),
        (b"ok\ngr\xfcn\n", "line 2 is not UTF-8"),
        (b"x" * 9999, "1 too long"),
    ],
    ids=["missing", "empty", "blank", "latin-1", "nothing usable"],
)
@pytest.mark.parametrize("subcommand", ["prepare", "run"])
def test_command_rejects_invalid_file_and_leaves_no_output(
    tmp_path, text, subcommand, content, cause
):
    if content is not None:
        (tmp_path / "bad").write_bytes(content)
    arguments = (
        "--mono",
        f"avo={text / 'mono.avo'}",
        "--mono",
        f"xx={tmp_path / 'bad'}",
        "--out",
        tmp_path / "out",
    )
    error = run_command("fairseq-umt", subcommand, *arguments, fails=True)
    assert str(tmp_path / "bad") in error
    assert cause in error
    assert {path.name for path in tmp_path.iterdir()} <= {"bad"}


def test_prepare_rejects_unequal_files_and_unknown_language(tmp_path, text):
    def get_error(*arguments):
        return run_command(
            "fairseq-umt",
            "prepare",
            *build_mono_flags(text),
            *arguments,
            "--out",
            tmp_path / "out",
            fails=True,
        )

    assert "differ in length" in get_error(
        "--parallel", f"avo={text / 'test.avo'},ulmi={text / 'pairs.ulmi'}"
    )
    assert "has no language 'umli'" in get_error(
        "--valid", format_file_pair(text, "valid").replace(",ulmi", ",umli")
    )
    assert "raise --vocab-size" in get_error("--vocab-size", 9)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("subcommand", ["prepare", "run"])
def test_command_rejects_non_empty_output_directory(tmp_path, text, subcommand):
    (tmp_path / "notes").write_text("mine")
    assert "already exists" in run_command(
        "fairseq-umt", subcommand, *build_mono_flags(text), "--out", tmp_path, fails=True
    )
    assert [path.name for path in tmp_path.iterdir()] == ["notes"]


def test_prepare_reads_pipe_and_reports_line_counts(tmp_path):
    lines = b"one two\n\none two\nthree\n"
    output = run_command(
        "fairseq-umt",
        "prepare",
        "--mono",
        "pt-BR=/dev/stdin",
        "--out",
        tmp_path / "a, é",
        stdin=lines,
    )
    assert "train.pt-BR: 1 kept, 1 empty, 1 duplicate, 1 held out" in output
