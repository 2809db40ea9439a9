"""Names and numbers, which word vectors cannot distinguish and which a translation copies."""

import unicodedata
from collections import Counter

import regex

from fairseq_umt.text.words import TokenizedText

WORD = regex.compile(r"[\p{L}\p{M}]+")
_NUMERAL = regex.compile(r"((?<![^\s(\[])[-−])?(\d+(?:(?:[.,:٫٬．]|[\s'’](?=\d{3}(?!\d)))\d+)*)")
# An integer part, in groups of three digits or in Indian groups, and an optional fraction.
_DECIMAL = regex.compile(
    r"(?P<integer>[1-9]\d{0,2}(?P<separator>[., ])(?:\d{2}\g<separator>)*\d{3}"
    r"(?:\g<separator>\d{3})*|\d+)(?:(?!\g<separator>)[.,٫](?P<fraction>\d+))?"
)
# A capital after one of these may only open a sentence or a quotation.
_NAME = regex.compile(r"(?<!(?:^|[\p{Sentence_Terminal}:])\W*|[\p{L}\p{M}])\p{Lu}[\p{L}\p{M}]+")
_MAX_FREQUENCY_RATIO = 5
_MIN_VECTOR_COUNT = 20  # a word that occurs less often has a poor vector
_MAX_CAPITALIZED_FRACTION = 0.2  # fraction of running words; German has more, and English far less


def find_names(line: str) -> Counter[str]:
    """Counts the capitalized words of `line` that do not start a sentence."""
    return Counter(_NAME.findall(line))


def find_numerals(line: str) -> Counter[str]:
    """Counts the numerals of `line` by value, written in ASCII: `1.000,50` gives `1000.5`."""
    return Counter(
        f"-{value}" if sign else value
        for sign, numeral in _NUMERAL.findall(line)
        for value in _parse_numeral(numeral)
    )


def _parse_numeral(numeral: str) -> list[str]:
    """Returns the value of a number or a time, or the components of a date or a list."""
    numeral = regex.sub(r"\d", lambda digit: str(unicodedata.decimal(digit[0], digit[0])), numeral)
    numeral = regex.sub(r"[\s'’٬]", " ", numeral).replace("．", ".")
    if match := _DECIMAL.fullmatch(numeral):
        integer = regex.sub(r"\D", "", match["integer"]).lstrip("0") or "0"
        return [f"{integer}.{match['fraction'] or ''}".rstrip("0").rstrip(".")]
    if regex.fullmatch(r"\d+(?::\d+)+", numeral):
        return [regex.sub(r"^0+(?=\d)", "", numeral)]
    return [digits.lstrip("0") or "0" for digits in regex.findall(r"\d+", numeral)]


def find_missing_entities(expected: Counter[str], line: str) -> Counter[str]:
    """Returns the `expected` names and numerals that `line` lacks."""
    if not expected:
        return Counter()
    return expected - Counter(WORD.findall(line)) - find_numerals(line)


def find_copy_through_words(text: TokenizedText, target_text: TokenizedText) -> set[str]:
    """Returns the numerals of `text`, and its capitalized words that are rare or shared."""
    capitalized = {word for word, form in text.most_frequent_form.items() if form != form.lower()}
    total, target_total = text.counts.total(), target_text.counts.total()
    capitalizes_names_only = (
        sum(text.counts[word] for word in capitalized) < _MAX_CAPITALIZED_FRACTION * total
    )

    def is_name(word: str) -> bool:
        if (
            target_text.most_frequent_form.get(word, "").strip()
            == text.most_frequent_form[word].strip()
        ):
            min_frequency, max_frequency = sorted(
                (text.counts[word] / total, target_text.counts[word] / target_total)
            )
            if max_frequency < _MAX_FREQUENCY_RATIO * min_frequency:
                return True
        return capitalizes_names_only and text.counts[word] < _MIN_VECTOR_COUNT

    return {*filter(str.isdigit, text.counts), *filter(is_name, capitalized)}
