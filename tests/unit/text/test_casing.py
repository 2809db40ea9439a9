from itertools import pairwise

import pytest

from fairseq_umt.text.casing import Casing, Truecaser, capitalize_sentence, to_lower, to_upper

ENTRIES = {"der", "Der", "junge", "Junge", "Hund", "läuft", "weiße", "NATO", "mit", "ırmak", "iyi"}


def build_truecaser(language="de"):
    return Truecaser(language, lambda words: [1.5 if word in ENTRIES else 3 for word in words])


@pytest.mark.parametrize(
    ("text", "language", "expected"),
    [
        ("„ein Hund“", "de", "„Ein Hund“"),
        ("iPhone sales", "en", "iPhone sales"),
        ("3 dogs", "en", "3 dogs"),
        ("ძაღლი დარბის", "ka", "ძაღლი დარბის"),
        ("iyi günler", "tur_Latn", "İyi günler"),
        ("ǆep", "hr", "ǅep"),
    ],
)
def test_capitalize_sentence_follows_the_language(text, language, expected):
    assert capitalize_sentence(text, language) == expected


def test_to_upper_and_to_lower_follow_the_language():
    assert (to_upper("iyi ırmak", "tr"), to_lower("İYİ IRMAK", "tr")) == ("İYİ IRMAK", "iyi ırmak")
    assert to_upper("καλημέρα café ძაღლი", "el") == "ΚΑΛΗΜΕΡΑ CAFÉ ძაღლი"


@pytest.mark.parametrize(
    ("sentence", "expected", "casing"),
    [
        ("DER WEISSE HUND LÄUFT MIT NATO", "Der weiße Hund läuft mit NATO", Casing.UPPER),
        ("Der Weiße Hund Läuft Mit iPhone", "Der weiße Hund läuft mit iPhone", Casing.TITLE),
        ("Der Weiße Hund Läuft mit Bello", "Der weiße Hund läuft mit Bello", Casing.HEADLINE),
        ("Der HUND läuft mit NATO und UNHCR", "Der Hund läuft mit NATO und UNHCR", Casing.SENTENCE),
        ("Der Hund", "Der Hund", Casing.SENTENCE),
        ("der Hund", "der Hund", Casing.LOWER),
        ("狗 NATO 跑", "狗 NATO 跑", Casing.CASELESS),
    ],
)
def test_normalize_restores_ordinary_case(sentence, expected, casing):
    assert build_truecaser().normalize(sentence) == (expected, casing)


def test_rescore_follows_the_language_model():
    bigrams = {("Der", "Junge"), ("Junge", "läuft"), ("Ein", "junger"), ("junger", "Hund")}

    def score_words(lines):
        return [
            [0.0, *(0.0 if pair in bigrams else -1.0 for pair in pairwise(line.split()))]
            for line in lines
        ]

    sentences = ["Der junge läuft", "Ein junger hund"]
    expected = ["Der Junge läuft", "Ein junger Hund"]
    assert build_truecaser().rescore(sentences, score_words) == expected
    assert build_truecaser().rescore(sentences, lambda lines: None) == sentences
