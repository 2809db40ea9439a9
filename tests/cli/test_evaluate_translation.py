import csv
import json
from html.parser import HTMLParser

import pytest
import sacrebleu
from commands import run_command

MARKUP = "<script>alert(1)</script> & <b>"
TEXTS = {
    "source": [
        "Gestern zahlte Anna in Paris 1.000 Euro.",
        "Er sah 3 Hunde. Dann kam Otto.",
        "=1+1",
    ],
    "reference": [
        "Yesterday Anna paid 1,000 euros in Paris.",
        "He saw 3 dogs. Then Otto came.",
        MARKUP,
    ],
    "good": [
        "Yesterday Anna paid 1 000 euros in Paris.",
        "He saw three dogs. Then Otto came.",
        "-x;@y",
    ],
    "bad": ["Yesterday anna paid 100 Euro in London.", "He sah 3 dogs. Then Otto came.", MARKUP],
}


class HtmlPage(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, text):
        self.texts.append(text)


@pytest.fixture
def output_lines(tmp_path, command):
    for name, lines in TEXTS.items():
        (tmp_path / name).write_text("\n".join(lines))
    (tmp_path / "log").write_text('0 | INFO | train_inner | {"loss": "3", "num_updates": "5"}\n')
    flags = "--report", "x.html", "--log", "log", "--ratings", "x.csv"
    return command("evaluate", "translation", *TEXTS, *flags).splitlines()


def test_evaluate_translation_prints_scores_and_entity_recall(output_lines):
    # Names: Anna, Paris, Otto. Numbers: 1000, 3, 1. Copies: 4 of 15 words, and 5 of 16.
    rates = {"good": ["100.0%", "33.3%", "26.7%"], "bad": ["33.3%", "66.7%", "31.2%"]}
    for row, name in zip(output_lines[1:3], rates, strict=True):
        for score in (sacrebleu.corpus_bleu, sacrebleu.corpus_chrf):
            assert f" {score(TEXTS[name], [TEXTS['reference']]).score:.1f} ± " in row
        assert row.split()[-3:] == rates[name]
    assert ("p = " in output_lines[1], "p = " in output_lines[2]) == (False, True)
    assert "tok:13a" in output_lines[3]
    assert output_lines[6:] == [
        "good: line 2 loses 3",
        "good: line 3 loses 1",
        "bad: line 1 loses Anna, Paris, 1000",
    ]


def test_report_escapes_markup(output_lines, tmp_path):
    page = HtmlPage(tmp_path / "x.html")
    assert page.texts.count(MARKUP) == 2
    assert {"script", "b"}.isdisjoint(page.tags)
    assert page.tags.count("img") == 1


def test_rating_sheet_is_shuffled_and_escapes_formulas(output_lines, tmp_path):
    (_, *rows), (_, *key) = (
        csv.reader((tmp_path / name).read_text("utf-8-sig").splitlines())
        for name in ("x.csv", "x.key.csv")
    )
    escaped = {"=1+1": "'=1+1", "-x;@y": "'-x;'@y"}
    texts = [[TEXTS["source"][int(line) - 1], TEXTS[name][int(line) - 1]] for _, name, line in key]
    assert [row[1:3] for row in rows] == [
        [escaped.get(text, text) for text in pair] for pair in texts
    ]
    assert len({(name, line) for _, name, line in key}) == 6
    assert [name for _, name, _ in key] != ["good", "bad"] * 3


# Decomposed accents, a soft hyphen, no-break spaces and blank lines all affect raw scores.
RAW_REFERENCES = [
    "Le cafe\u0301 est (très) fer\xadmé\xa0!",
    "",
    "我们今天去 Paris 看书。 ",
    "a b c d e",
]
RAW_OUTPUTS = ["Le café est (très) fermé !", "Rien.", "我们今天去 paris 买书。", ""]


@pytest.mark.parametrize(
    ("reference", "flags", "sacrebleu_flags"),
    [
        ("reference.fr", [], ["-l", "en-fr"]),
        ("reference.zh", [], ["-l", "en-zh"]),
        ("reference.zh", ["--tokenizer=intl", "--lowercase"], ["-tok", "intl", "-lc"]),
    ],
)
def test_json_matches_sacrebleu_command(command, tmp_path, reference, flags, sacrebleu_flags):
    for name, lines in ((reference, RAW_REFERENCES), ("output", RAW_OUTPUTS)):
        (tmp_path / name).write_text("".join(f"{line}\r\n" for line in lines))
    files = reference, reference, "output"
    results = json.loads(command("evaluate", "translation", *files, "--json", *flags))
    arguments = reference, "-i", "output", "-w", 6, *sacrebleu_flags, "-m", "bleu", "chrf"
    if flags:
        arguments += "--chrf-lowercase", "--chrf-word-order", 2
    for expected in json.loads(run_command("sacrebleu", *arguments)):
        name = expected["name"]
        assert results["systems"]["output"][name]["score"] == pytest.approx(expected["score"])
        assert (
            results["signatures"][name].replace("bs:1000|seed:12345|", "") == expected["signature"]
        )


def test_evaluate_translation_rejects_unknown_tokenizer(command, tmp_path):
    (tmp_path / "text").write_text("A line.")
    error = command("evaluate", "translation", *["text"] * 3, "--tokenizer", "14b", fails=True)
    assert "13a" in error and "'14b'" in error
