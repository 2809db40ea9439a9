import re
from pathlib import Path

import pytest
import sacrebleu
from commands import format_file_pair, parse_generate_output, run_command, run_fairseq

STORED = Path(__file__).parents[1] / "stored"
FP32 = "--precision", "fp32"


def translate(model, source, target, stdin, **options):
    return run_command(
        "fairseq-umt",
        "translate",
        model,
        "--from",
        source,
        "--to",
        target,
        "--cpu",
        *FP32,
        stdin=stdin,
        **options,
    )


@pytest.mark.parametrize(("source", "target"), [("avo", "ulmi"), ("ulmi", "avo")])
def test_translate_matches_generate_and_interactive(data, text, translator, source, target):
    raw, references = (
        (text / f"test.{source}").read_bytes(),
        (text / f"test.{target}").read_text().splitlines(),
    )
    outputs = translate(translator.parent, source, target, raw).splitlines()
    score = sacrebleu.corpus_bleu(outputs, [references]).score
    assert score > 70

    flags = "--path", translator, "-s", source, "-t", target, *FP32
    generated = run_fairseq("generate", data, *flags)
    assert (parse_generate_output(generated, "D"), parse_generate_output(generated, "T")) == (
        outputs,
        references,
    )
    assert float(re.search(r"BLEU = ([\d.]+)", generated)[1]) == pytest.approx(score, abs=0.01)
    paragraph = raw.replace(b"\n", b" ")
    interactive = run_fairseq("interactive", data, *flags, stdin=b"\n" + raw + paragraph)
    assert parse_generate_output(interactive, "D") == ["", *outputs, " ".join(outputs)]


def test_generate_reads_data_prepared_for_checkpoint(text, translator, tmp_path):
    run_command(
        "fairseq-umt",
        "prepare",
        "--model",
        translator,
        "--test",
        format_file_pair(text, "valid"),
        "--out",
        tmp_path / "new",
    )
    flags = (
        "--path",
        translator,
        "-s",
        "avo",
        "-t",
        "ulmi",
        "--post-process",
        "sentencepiece",
        "--sacrebleu-lowercase",
    )
    output = run_fairseq("generate", tmp_path / "new", *flags)
    assert parse_generate_output(output, "H") == parse_generate_output(output, "D")
    assert float(re.search(r"BLEU = ([\d.]+)", output)[1]) > 70


@pytest.mark.parametrize(
    "flags", [["--sampling", "--sampling-topk", 1, "--beam", 1], ["--score-reference"], "ensemble"]
)
def test_generate_supports_fairseq_search_options(data, translator, flags):
    flags = (
        ["--path", f"{translator}:{translator}"]
        if flags == "ensemble"
        else ["--path", translator, *flags]
    )
    output = run_fairseq("generate", data, "-s", "avo", "-t", "ulmi", *flags)
    assert float(re.search(r"BLEU = ([\d.]+)", output)[1]) > 70


def test_translate_keeps_line_alignment(text, translator):
    first, second = (text / "test.avo").read_text().splitlines()[:2]
    one, two = translate(translator, "avo", "ulmi", f"{first}\n{second}\n".encode()).splitlines()
    lines = [
        f"\ufeff{first}\r",
        "",
        " \t",
        f"{first} {second} " * 200,
        "x" * 3000,
        "a\rb\u2028c\x85☃",
        second,
    ]
    outputs = translate(translator, "avo", "ulmi", "\n".join(lines).encode()).split("\n")
    assert outputs[:4] == [one, "", " \t", f"{one} {two} " * 200]
    assert outputs[6:] == [two, ""]


@pytest.mark.parametrize(("model", "feature_count"), [("smt-1", 8), ("version-1", 2)])
def test_translate_applies_glossary_and_writes_n_best_with_scores(
    command, tmp_path, model, feature_count
):
    (tmp_path / "terms.csv").write_text("pose,Rex Jr\n")
    flags = STORED / model, "--from", "avo", "--to", "ulmi", "--glossary", "terms.csv"
    stdin = "- To pose <b>soso</b> 3.5 % www.example.org/A 😀\n4711\n".encode()
    best, number = command("translate", *flags, stdin=stdin).splitlines()
    assert best.startswith("- ") and best.endswith(" 😀") and number == "4711"
    assert all(text in best for text in ("Rex Jr", "<b>", "</b>", "3.5", "www.example.org/A"))

    output = command("translate", *flags, "--n-best", 2, "--scores", stdin=stdin)
    rows = [row.split("\t") for row in output.splitlines()]
    assert [row[0] for row in rows] == ["1", "1", "2"]
    assert (rows[0][1], rows[2][1]) == (best, number)
    assert all(len(row) == 3 + feature_count and 0 <= float(row[-1]) <= 1 for row in rows)


def test_translate_rejects_invalid_input(data, mono_data, translator, tmp_path):
    assert "has no language 'fr'; it has avo, ulmi" in translate(
        translator, "fr", "avo", b"", fails=True
    )
    assert "stdin: line 2 is not UTF-8" in translate(
        translator, "avo", "ulmi", b"ve\n\xff\n", fails=True
    )
    assert "holds no trained model" in translate(tmp_path, "avo", "ulmi", b"", fails=True)
    (tmp_path / "cut.pt").write_bytes(translator.read_bytes()[:5000])
    assert "cut.pt: damaged" in translate(tmp_path / "cut.pt", "avo", "ulmi", b"", fails=True)

    def generate(directory, source):
        return run_fairseq(
            "generate", directory, "--path", translator, "-s", source, "-t", "ulmi", fails=True
        )

    assert (
        f"{translator}: was trained with another vocabulary than that of {mono_data}"
        in generate(mono_data, "avo")
    )
    assert "has no language 'fr'" in generate(data, "fr")
