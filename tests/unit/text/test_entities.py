import pytest

from fairseq_umt.text.entities import find_copy_through_words, find_numerals
from fairseq_umt.text.words import TokenizedText

ENGLISH = TokenizedText(
    ["so the American dog saw a cat and went off to see Paris and Parliament in 1984"] * 30
    + ["and Rothe"]
)
GERMAN = TokenizedText(
    ["der Hund sah Paris und das Parlament"] * 30 + ["ein American Football", "die Katze"]
)


def test_find_copy_through_words_returns_numerals_and_names():
    assert find_copy_through_words(ENGLISH, GERMAN) == {"1984", "paris", "rothe"}


def test_find_copy_through_words_ignores_capitalized_nouns():
    assert find_copy_through_words(GERMAN, ENGLISH) == {"paris"}


@pytest.mark.parametrize(
    ("numerals", "expected"),
    [
        (["3.5", "3,5", "3,50", "٣٫٥", "３．５"], ["3.5"]),
        (["35", "035", "35.0", "३५"], ["35"]),
        (["1984", "၁၉၈၄", "1,984", "1.984", "1 984", "1\u202f984", "1'984", "١٬٩٨٤"], ["1984"]),
        (["1,234,567.80", "1.234.567,8", "1 234 567,8", "12,34,567.8"], ["1234567.8"]),
        (["0.125", "0,125"], ["0.125"]),
        (["0", "00", "0.0"], ["0"]),
        (["100", "100.00"], ["100"]),
        (["-7", "−07"], ["-7"]),
        (["3-5", "3 – 5", "3, 5"], ["3", "5"]),
        (["09:05", "9:05"], ["9:05"]),
        (["06.05.2020", "2020-05-06", "5/6/2020"], ["2020", "5", "6"]),
    ],
)
def test_find_numerals_returns_values(numerals, expected):
    for numeral in numerals:
        assert sorted(find_numerals(f"about {numeral}.").elements()) == expected, numeral
