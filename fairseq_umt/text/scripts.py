"""Writing systems: word boundaries with and without spaces, and the scripts of a vocabulary."""

from collections import Counter
from collections.abc import Sequence

import regex
from fontTools import unicodedata

# The content of a character class: the scripts that are written without spaces.
UNSEGMENTED = r"\p{Hani}\p{Hira}\p{Kana}\p{Thai}\p{Laoo}\p{Khmr}\p{Mymr}\p{Tibt}ー"
# A character that continues a word in any other script. It needs `regex.V1`.
WORD_CHARACTER = rf"[[\p{{L}}\p{{M}}\p{{N}}\u200c\u200d]--[{UNSEGMENTED}]]"
# A word, or one letter of an unsegmented script with its marks.
WORD_UNIT = regex.compile(rf"{WORD_CHARACTER}+|[\p{{L}}\p{{N}}]\p{{M}}*", regex.V1)

_EAST_ASIAN_SCRIPTS = frozenset({"Hani", "Hira", "Kana", "Hang", "Bopo"})
_EAST_ASIAN_SUFFIXES = frozenset({"Hans", "Hant", "Jpan", "Kore", "Hang"})
_MIN_LETTER_FRACTION = 0.05
_MIN_LETTER_COUNT = 500  # in a multilingual vocabulary, many scripts have a small fraction
_UNSEGMENTED_CHARACTER = regex.compile(f"[{UNSEGMENTED}]")
_WORD_CONTINUATION = regex.compile(rf"(?<={WORD_CHARACTER}){WORD_CHARACTER}|\p{{M}}", regex.V1)


def find_scripts(vocabulary_text: str, language: str, sampling_stride: int = 1) -> frozenset[str]:
    """Returns the ISO 15924 codes of the scripts that a model reads in `language`.

    `vocabulary_text` holds every `sampling_stride`-th entry of the model's vocabulary. A script
    suffix in `language`, as in `rus_Cyrl`, excludes all other scripts except Latin.
    """
    counts: Counter[str] = Counter()
    for character, count in Counter(vocabulary_text).items():
        if character.isalpha():
            counts[unicodedata.script(character)] += count
    min_count = min(_MIN_LETTER_FRACTION * counts.total(), _MIN_LETTER_COUNT / sampling_stride)
    scripts = frozenset(script for script, count in counts.items() if count >= min_count)
    suffix = language.partition("_")[2]
    if suffix in _EAST_ASIAN_SUFFIXES:
        return scripts & {"Latn"} | _EAST_ASIAN_SCRIPTS
    if suffix in unicodedata.Scripts.NAMES:
        return scripts & {"Latn"} | {suffix}
    if scripts & {"Hira", "Kana"}:
        return scripts | {"Hani", "Hira", "Kana"}
    return scripts


def is_unsegmented_character(character: str) -> bool:
    """Returns whether `character` belongs to a script that is written without spaces."""
    return bool(_UNSEGMENTED_CHARACTER.match(character))


def is_word_boundary(text: str, offset: int) -> bool:
    """Returns whether a word can start or end at `offset`."""
    return not _WORD_CONTINUATION.match(text, offset)


def find_phrase(text: str, phrase: str) -> Sequence[tuple[int, int]]:
    """Returns the ranges of `text` that equal `phrase` as whole words, ignoring case."""
    text, phrase = fold_case(text), fold_case(phrase)
    ranges = []
    start = text.find(phrase) if phrase else -1
    while start >= 0:
        if is_word_boundary(text, start) and is_word_boundary(text, start + len(phrase)):
            ranges.append((start, start + len(phrase)))
        start = text.find(phrase, start + 1)
    return ranges


def fold_case(text: str) -> str:
    """Returns `text` in lower case, with the same length."""
    return text.replace("İ", "i").lower()
