import pytest

from fairseq_umt.embeddings.word.dictionary import (
    extract_word_pairs,
    orient_dictionary,
    read_word_pairs,
)
from fairseq_umt.text.words import TokenizedText


@pytest.mark.parametrize(
    "content",
    [
        "Dog Hund\ncat  Katze\n",
        "\ufeffdog\tHund\r\n\r\ncat\tKatze\t\r\n",
        '# pets\ndog, Hund\n"cat","Katze"\n,\n',
        "dog;Hund\ncat ; Katze",
    ],
)
def test_read_word_pairs_accepts_common_formats(tmp_path, content):
    (tmp_path / "list").write_bytes(content.encode())
    assert read_word_pairs(tmp_path / "list") == [("dog", "hund"), ("cat", "katze")]


def test_orient_dictionary_swaps_columns():
    pairs = [("hund", "dog"), ("rose", "rose")]
    assert orient_dictionary(pairs, {"dog", "rose"}, {"hund", "rose"}) == [
        ("dog", "hund"),
        ("rose", "rose"),
    ]


def test_extract_word_pairs_finds_translations():
    english = TokenizedText(["Dogs sleep", "Cats sleep", "Dogs eat", "Cats eat"])
    german = TokenizedText(["Hunde schlafen", "Katzen schlafen", "Hunde fressen", "Katzen fressen"])
    expected = {"dogs": "hunde", "cats": "katzen", "sleep": "schlafen", "eat": "fressen"}
    assert dict(extract_word_pairs(english, german)) == expected
