"""Every command reads the same sentences from a structured file as from plain text."""

import csv
import json
import shutil
from pathlib import Path

import pytest

from fairseq_umt.data.prepare import RawText
from fairseq_umt.errors import InputError
from fairseq_umt.pipelines.runner import hash_texts, open_runner
from fairseq_umt.text.corpus_reader import CorpusFile

STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture(autouse=True)
def _inputs(tmp_path):
    shutil.copytree(STORED / "encoder-2", tmp_path / "model")
    sides = [(STORED / "adapt-1" / name).read_text().splitlines()[:30] for name in ("avo", "ulmi")]
    for name, lines in zip(("avo", "ulmi"), sides, strict=True):
        (tmp_path / name).write_text("".join(f"{line}\n" for line in lines))
    paragraphs = (" ".join(sides[0][start : start + 10]) for start in range(0, 30, 10))
    (tmp_path / "paragraphs").write_text("\n".join(paragraphs))
    with open(tmp_path / "table", "w", newline="") as file:
        rows = ((target, "news", source) for source, target in zip(*sides, strict=True))
        csv.writer(file, delimiter=";").writerows([("right", "genre", "left"), *rows])


def read_output(path):
    if path.is_dir():
        return {file.name: file.read_bytes() for file in path.iterdir()}
    return path.read_bytes()


@pytest.mark.parametrize(
    "template",
    [
        "prepare --parallel avo={0},ulmi={1}",
        "prepare --mono avo={0} --mono ulmi={1}",
        "mine {0} {1} --model model",
        "score {0} {1} --model model",
        "embed {0} --model model",
        "vectors {0} --model model",
    ],
)
def test_command_reads_table_like_plain_text(command, tmp_path, template):
    columns = "left,right" if "{1}" in template else "left"
    command(*template.format("avo", "ulmi").split(), "--out", "expected")
    flags = "--format", "table=csv", "--columns", columns, "--out", "actual"
    command(*template.format("table", "table").split(), *flags)
    assert read_output(tmp_path / "actual") == read_output(tmp_path / "expected")


def test_evaluate_translation_reads_table_like_plain_text(command):
    flags = "--format", "table=csv", "--columns", "left,right"
    actual = command("evaluate", "translation", "table", "table", "ulmi", *flags)
    assert actual == command("evaluate", "translation", "avo", "ulmi", "ulmi")


@pytest.mark.parametrize("template", ["prepare --mono avo={}", "mine {} ulmi --model model"])
def test_command_splits_paragraphs(command, tmp_path, template):
    for name in ("avo", "paragraphs"):
        command(*template.format(name).split(), "--out", f"{name}.out")
    assert read_output(tmp_path / "paragraphs.out") == read_output(tmp_path / "avo.out")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--mono a=avo --format tabel=csv", "tabel, which is not an input"),
        ("--mono a=avo --columns left", "--columns left applies to no input"),
        ("--mono a=table --format csv --columns left,right", "applies to no input"),
        ("--mono a=table --format csv --columns 7", "has no column '7'"),
        ("--mono a=avo --mono b=avo", "the texts of a and b are identical"),
        ("--parallel a=avo,b=avo", "both sides are identical in 30 of 30"),
        ("--mono a=avo --mono b=ulmi --valid a=avo,b=avo", "both sides are identical"),
        ("--mono a=avo --mono b=ulmi --test a=avo,b=ulmi", "30 in valid or test"),
        ("--mono a=avo --mono a=paragraphs --format plain --max-length 40", "paragraphs: most"),
        ("--mono a=table --format csv --columns genre", "29 of 30 lines are duplicates"),
    ],
)
def test_prepare_rejects_unusable_input(command, tmp_path, flags, message):
    assert message in command("prepare", *flags.split(), "--out", "out", fails=True)
    assert not (tmp_path / "out").exists()


def test_resume_compares_columns_if_they_were_stored(tmp_path):
    def open_with(column):
        texts = [RawText("train", {"avo": CorpusFile(tmp_path / "table", "csv", (column,))})]
        with open_runner(tmp_path / "out", hash_texts(texts)):
            pass

    open_with("left")
    open_with("left")
    with pytest.raises(InputError, match="different --format or --columns for the avo text"):
        open_with("right")
    state = json.loads((tmp_path / "out" / "run.json").read_text())
    state["identity"] = {"avo text of train.avo": state["identity"]["avo text of train.avo"]}
    (tmp_path / "out" / "run.json").write_text(json.dumps(state))
    open_with("right")
