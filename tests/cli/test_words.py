"""Word vectors, their mapping and the phrase-based system, through the command's entry point."""

import gzip
import sys

import arpa
import numpy as np
import pytest
import sacrebleu
import torch
import torch.nn.functional as F
from families import compute_reference_outputs

from fairseq_umt.embeddings.word.files import read_word_vectors
from fairseq_umt.pipelines import smt
from fairseq_umt.pipelines.demo.grammar import Grammar


def test_vectors_and_map_translate_words_and_phrases(command, text, tmp_path):
    grammar = Grammar(seed=1)
    pairs = [
        pair
        for kind in ("noun", "verb", "adjective")
        for pair in zip(grammar.lexicons["avo"][kind], grammar.lexicons["ulmi"][kind], strict=True)
    ]
    (tmp_path / "known").write_text("".join(f"{b} {a}\n" for a, b in pairs[::2]))
    (tmp_path / "queries").write_text("".join(f"{a} {b}\n" for a, b in pairs[1::2]))
    for name in ("avo", "ulmi"):
        command(
            "vectors",
            text / f"mono.{name}",
            "--out",
            f"{name}.vec",
            "--dim",
            24,
            "--epochs",
            15,
            "--phrases",
            200,
        )
    command(
        "map",
        "avo.vec",
        "ulmi.vec",
        "--method",
        "procrustes",
        "--dictionary",
        "known",
        "--out",
        "mapped",
    )
    scores = command("evaluate", "words", "mapped/src.vec", "mapped/tgt.vec", "queries").split()
    assert float(scores[scores.index("P@5") + 1]) > 70

    words, vectors = read_word_vectors(tmp_path / "mapped" / "src.vec")
    assert words == read_word_vectors(tmp_path / "avo.vec")[0]
    # A noun with its determiner has the same contexts as the noun.
    nouns = [words.index(noun) for noun in grammar.lexicons["avo"]["noun"] if noun in words]
    is_near = [
        words.index(parts[1])
        in [nouns[index] for index in (vectors[nouns] @ vector).topk(3).indices]
        for word, vector in zip(words, vectors, strict=True)
        if len(parts := word.split("_")) == 2
        and parts[0] in grammar.lexicons["avo"]["determiner"]
        and parts[1] in grammar.lexicons["avo"]["noun"]
    ]
    assert np.mean(is_near) > 0.8


def test_evaluate_words_equals_manual_scores(command, tmp_path):
    (tmp_path / "a").write_text("One 1 0\ntwo 0 1\nthree -1 0.1\nfour 1 1\n")
    (tmp_path / "b").write_text("eins 1 0.1\nzwei 0.1 1\ndrei 0 -1\ndrittes -1 0\n")
    (tmp_path / "list").write_text(
        "one eins\ntwo drei\nthree drei\nthree drittes\nfour vier\nfive eins\n"
    )
    lines = command("evaluate", "words", "a", "b", "list", "--retrieval", "nearest").splitlines()
    x, z = (
        F.normalize(torch.tensor([[1, 0], [0, 1], [-1, 0.1]])),
        F.normalize(torch.tensor([[1, 0.1], [0, -1], [0, -1]])),
    )
    correlation = np.corrcoef(
        *([side[i] @ side[j] for i, j in ((0, 1), (0, 2), (1, 2))] for side in (x, z))
    )[0, 1]
    assert [line.split()[1] for line in lines] == [
        "66.7",
        "100.0",
        "100.0",
        "60.0%",
        f"{correlation:.3f}",
    ]
    (tmp_path / "c").write_text("x 1 2 3\n")
    assert "a has 2 dimensions, but c has 3" in command("map", "a", "c", "--out", "out", fails=True)


def test_vectors_distills_mean_hidden_state(command, hugging_face, text, tmp_path):
    lines = (text / "valid.avo").read_text().replace(".", "").splitlines()[:20]
    (tmp_path / "text").write_text("\n".join(lines))
    flags = (
        "vectors",
        "text",
        "--model",
        hugging_face("bert"),
        "--layer",
        2,
        "--precision",
        "fp32",
        "--contexts",
        99,
    )
    command(*flags, "--out", "plain")
    contexts = {}
    for line in lines:
        tokenizer, states, _ = compute_reference_outputs(hugging_face("bert"), line)
        word_ids = tokenizer(line).word_ids()
        for index, word in enumerate(line.lower().split()):
            contexts.setdefault(word, []).append(
                states[2][[word_id == index for word_id in word_ids]].mean(0)
            )
    words, vectors = read_word_vectors(tmp_path / "plain")
    assert {*words} == {word for word, states in contexts.items() if len(states) >= 3}
    expected = torch.stack([torch.stack(contexts[word]).mean(0) for word in words])
    torch.testing.assert_close(vectors, expected - expected.mean(0), atol=1e-3, rtol=0)

    command(*flags, "--out", "senses", "--senses", 2, "--weight-contexts")
    assert f"{words[0]}#2" in read_word_vectors(tmp_path / "senses")[0]


def test_smt_resumes_after_failed_stage_and_learns_word_order(command, text, tmp_path, monkeypatch):
    build = (
        "smt",
        f"--mono=avo={text}/mono.avo",
        f"--mono=ulmi={text}/mono.ulmi",
        "--out",
        "system",
        "--phrases",
        300,
        "--sentences",
        2000,
        "--rounds",
        1,
    )
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "eflomal", None)
        assert "eflomal, failed" in command(*build, fails=True)
    for finished in ("train_vectors", "induce_table", "tune_weights"):
        monkeypatch.delattr(smt, finished)
    command(*build)
    assert "different --order" in command(*build, "--order", 3, fails=True)

    translate = "translate", "system", "--from", "ulmi", "--to", "avo"
    output = command(*translate, stdin=(text / "test.ulmi").read_bytes()).splitlines()
    assert sacrebleu.corpus_bleu(output, [(text / "test.avo").read_text().splitlines()]).score > 30
    edge_cases = command(*translate, stdin=("\nZürich 1984\n" + "Ωmega " * 600).encode()).split(
        "\n"
    )
    assert [sorted(line.split()) for line in edge_cases] == [
        [],
        ["1984", "Zürich"],
        ["Ωmega"] * 600,
        [],
    ]
    rows = [
        row.split("\t")
        for row in command(
            *translate, "--n-best", 3, stdin=(text / "test.ulmi").read_bytes()
        ).splitlines()
    ]
    assert [row[0] for row in rows[:4]] == ["1", "1", "1", "2"]

    command("export", "system", "--format", "moses", "--out", "moses")
    words = rows[0][1].lower().replace(".", " .")
    assert arpa.loadf("moses/avo.arpa")[0].log_s(words) * np.log(10) == pytest.approx(
        float(rows[0][6]), abs=1e-3
    )
    with gzip.open(tmp_path / "moses" / "phrase-table.ulmi-avo.gz", "rt") as table:
        scores = next(line for line in table if line.startswith(". ||| . ||| ")).split()[4:]
    assert [0.5 < float(score) <= 1 for score in scores] == [True] * 4
