"""Repairs the translations of headings and single words, on which sentence models loop."""

import regex

from fairseq_umt.text.scripts import UNSEGMENTED, WORD_CHARACTER, is_unsegmented_character

_MAX_HEADING_LENGTH = 60  # characters
_MAX_HEADING_WORDS = 8
_MAX_LABEL_WORDS = 2  # the translation of so few words repeats none

_FINAL_TERMINAL = regex.compile(r"[\p{Sentence_Terminal}…]\W{0,5}$")
_FINAL_PERIOD = regex.compile(r"(?<!\.\w{0,2})[.。।။]$")
# A hyphenated word is one word, since many languages form plurals by reduplication.
_WORD = regex.compile(rf"{WORD_CHARACTER}+(?:[\-'’]{WORD_CHARACTER}+)*", regex.V1)
_REPEATED_PHRASE = regex.compile(r"(?i)(?<![\w\-])(\p{L}[\w' ]{0,40}?)(?:[,.]? \1(?![\w\-]))+")
_REPEATED_SUBWORD = regex.compile(rf"(?i)(\p{{L}}{{2,12}}?|[{UNSEGMENTED}])(?:-?\1){{2,}}")


def is_heading(sentence: str) -> bool:
    """Returns whether `sentence` is a single word, or is short and has no final punctuation."""
    if len(sentence) > _MAX_HEADING_LENGTH:
        return False
    word_count = len(sentence.split())
    return word_count == 1 or (
        word_count <= _MAX_HEADING_WORDS and not _FINAL_TERMINAL.search(sentence)
    )


def repair_heading(heading: str, translation: str) -> str:
    """Removes the repetitions and the final period of `translation` that `heading` lacks."""
    period = _FINAL_PERIOD.search(translation)
    text = translation[: period.start()] if period else translation
    for pattern in (_REPEATED_SUBWORD, _REPEATED_PHRASE):
        if not pattern.search(heading):
            text = pattern.sub(r"\1", text)
    words = _WORD.findall(heading.lower())
    is_label = 0 < len(words) <= _MAX_LABEL_WORDS and len(set(words)) == len(words)
    if is_label and not any(map(is_unsegmented_character, heading)):
        text = _truncate_at_repetition(text)
    return text + period[0] if period and _FINAL_TERMINAL.search(heading) else text


def _truncate_at_repetition(text: str) -> str:
    """Turns "a dog with a dog" into "a dog". Words of one or two letters may repeat."""
    ends: dict[str, int] = {}
    for match in _WORD.finditer(text):
        word = match[0].lower()
        if word in ends and len(word) > 2:
            later_words = _WORD.findall(text[match.start() :].lower())
            return text[: max(ends.get(later_word, 0) for later_word in later_words)]
        ends.setdefault(word, match.end())
    return text
