import random

import pytest
import sacrebleu

from fairseq_umt.errors import InputError
from fairseq_umt.text import metrics


@pytest.mark.parametrize("word_order", [0, 2])
def test_compute_chrf_matches_sacrebleu(word_order):
    def generate_lines(count):
        return ["".join(random.choices("aAb (.é ", k=random.randrange(12))) for _ in range(count)]

    for line_count in [1, 2, 3, 10] * 25:
        hypotheses, references = generate_lines(line_count), generate_lines(line_count)
        statistics = metrics.compute_chrf_statistics(hypotheses, references, word_order)
        expected = sacrebleu.corpus_chrf(hypotheses, [references], word_order=word_order)
        assert metrics.compute_chrf(statistics) == pytest.approx(expected.score)


@pytest.mark.parametrize(
    ("language", "reference", "expected"),
    [
        ("zh", "OK", "zh"),
        ("zh-TW", "OK", "zh"),
        ("zho_Hans", "OK", "zh"),
        ("th", "OK", "char"),
        ("ml", "പൂച്ചകൾ മേശപ്പുറത്തിരിക്കുന്നു", "13a"),
        ("en", "The character 猫 means cat.", "13a"),
        ("txt", "我用Microsoft Windows工作。", "zh"),
        ("txt", "แมวนอนบนโต๊ะ", "char"),
        ("txt", "", "13a"),
    ],
)
def test_select_bleu_tokenizer_ignores_sample_size(language, reference, expected):
    for line_count in (1, 200):
        assert metrics.select_bleu_tokenizer(language, [reference] * line_count) == expected


@pytest.mark.parametrize(
    ("language", "reference", "fallback"),
    [("ja", "猫が好きです。", "char"), ("ko", "고양이", "13a")],
)
def test_select_bleu_tokenizer_uses_mecab_if_installed(monkeypatch, language, reference, fallback):
    def reject_tokenizer(name):
        raise InputError(name)

    for create_bleu, expected in ((str, f"{language}-mecab"), (reject_tokenizer, fallback)):
        monkeypatch.setattr(metrics, "create_bleu", create_bleu)
        assert metrics.select_bleu_tokenizer(language, []) == expected
        assert metrics.select_bleu_tokenizer("txt", [reference]) == expected
