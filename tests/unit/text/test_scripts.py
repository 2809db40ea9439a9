import pytest

from fairseq_umt.text.scripts import find_phrase, find_scripts


@pytest.mark.parametrize(
    ("text", "language", "expected"),
    [
        ("dog " * 100 + "я東", "en", {"Latn"}),
        ("dog " * 10_000 + "кот " * 200, "xx", {"Latn", "Cyrl"}),
        ("dog кот 東京 " * 10, "rus_Cyrl", {"Latn", "Cyrl"}),
        ("ねこ" * 10, "ja", {"Hira", "Kana", "Hani"}),
    ],
)
def test_find_scripts_ignores_stray_letters(text, language, expected):
    assert find_scripts(text, language) == expected


def test_find_phrase_matches_whole_words_in_any_case():
    assert find_phrase("İ Cat cats bobcat 猫cat", "cat") == [(2, 5), (19, 22)]
