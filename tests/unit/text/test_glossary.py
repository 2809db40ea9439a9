import pytest

from fairseq_umt import InputError
from fairseq_umt.text.glossary import Glossary, get_glossary_path, load_glossary, write_glossary

PAIRS = [
    ("new", "neu"),
    ("New York", "NYC"),
    ("New York Stock Exchange", "NYSE"),
    ("US", "USA"),
    ("polish", "polieren"),
    ("Polish", "polnisch"),
    ("C++", "Cpp"),
    ("机器", "machine"),
    ("机器翻译", "MT"),
    ("Straße", "street"),
]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("new  york stock is new", [("new  york", "NYC"), ("new", "neu")]),
        ("The NEW YORK STOCK EXCHANGE.", [("NEW YORK STOCK EXCHANGE", "NYSE")]),
        ("renew news for us in the US", [("US", "USA")]),
        ("Polish polish", [("Polish", "polnisch"), ("polish", "polieren")]),
        ("C or C++, STRASSE", [("C++", "Cpp"), ("STRASSE", "street")]),
        ("用机器翻译和机器new", [("机器翻译", "MT"), ("机器", "machine"), ("new", "neu")]),
    ],
)
def test_find_terms_matches_longest_whole_words(text, expected):
    terms = Glossary(PAIRS).find_terms(text)
    assert [(text[start:end], target) for start, end, (target,) in terms] == expected


def test_load_glossary_reads_what_write_glossary_stored(tmp_path):
    pairs = [*PAIRS, ("a, b", "c; d")]
    write_glossary(tmp_path, "en", "de", pairs)
    assert load_glossary(get_glossary_path(tmp_path, "en", "de")) == pairs


@pytest.mark.parametrize("glossary", [{"dog": " "}, {1: "a"}, [("dog", "Hund")]])
def test_load_glossary_rejects_invalid_values(glossary):
    with pytest.raises(InputError, match=r"glossary .*must be"):
        load_glossary(glossary)
