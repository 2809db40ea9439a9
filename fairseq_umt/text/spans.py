"""Protected spans: the parts of a line that a translation must contain unchanged."""

import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

import regex

from fairseq_umt.text.glossary import Glossary
from fairseq_umt.text.readers import NO_BREAK_SPACES
from fairseq_umt.text.scripts import UNSEGMENTED, WORD_CHARACTER
from fairseq_umt.text.sentences import MASK_DIGIT, MASK_LETTER

_DIGIT_SEPARATORS = r".,:/'’–\-\u066b\u066c"
_GROUP_SPACES = f" \u2009{NO_BREAK_SPACES}"
# Digits with their separators: an integer, a decimal, a date, a time or a range.
NUMERAL = regex.compile(rf"\d++(?:[{_DIGIT_SEPARATORS}]\d++|[{_GROUP_SPACES}]\d{{3}}(?!\d))*+")

# Each repetition below is bounded or possessive, so that matching takes linear time.
_URL_LETTER = rf"[[\w\-~/%=&#@+$*]--[{UNSEGMENTED}]]"
_URL_PATH = (
    rf"(?:[.,;:!?']{{0,3}}(?:{_URL_LETTER}|\({_URL_LETTER}{{0,200}}\))"
    rf"|(?<=[/=])[{UNSEGMENTED}]++)*+"
)
_LABEL = rf"[[\w\-]--[{UNSEGMENTED}]]"
_ADDRESS = (
    rf"(?<!{_LABEL}|[.+])(?={_LABEL}{{1,64}}+[.+@:][\w/])(?:"
    rf"(?i:[a-z]{{2,10}}://|www\.|mailto:){_URL_PATH}"
    rf"|(?:{_LABEL}|[.+]){{1,64}}+@{_LABEL}++(?:\.{_LABEL}++)++"
    rf"|[A-Za-z][\w\-]{{2,62}}+(?:\.[a-z\d\-]{{1,63}}){{0,5}}\.[a-z]{{2,4}}\b(?:/{_URL_PATH})?)"
)
_IDENTIFIER = (
    rf"(?<![\w@#])[@#][A-Za-z_]{_LABEL}*+"
    r"|\$?\{\{?[\w.: ]{0,50}\}\}?|(?<!\w)%(?:\d\$|\(\w{1,50}\))?[sd]\b|`[^`\t]{1,200}`"
    r"|\b[A-Z]{1,4}-?(?=[\d/\-]{5})\d++(?:[/\-]\d++)++"
)
_TAG = r"<(?:/?[A-Za-z]|[!?])[^<>]*+>"
_BLOCK_TAG = regex.compile(r"(?i)</?(?:br|hr|p|div|li|[ou]l|t[dhr]|d[dt]|h[1-6]|title|option)\b")
_PICTOGRAPH = r"\p{Extended_Pictographic}\p{Regional_Indicator}\p{Emoji_Modifier}"
_EMOJI = (
    rf"[{_PICTOGRAPH}][{_PICTOGRAPH}\ufe0e\ufe0f\u200d\U000e0020-\U000e007f]*+"
    r"|[\d#*]\ufe0f?\u20e3|(?<!\S)[:;]-?[()DP](?!\S)"
)
_LIST_MARKER = regex.compile(
    rf"(?:\s*+(?:{_TAG}|[•◦‣▪·]|(?:[\-*+–—>]|#{{1,6}}|\[[ xX]\]|\(?\d{{1,3}}(?:\.\d{{1,3}})*[.)]"
    r"|\(?(?:[A-Za-z]|[ivx]{2,4})\)|[a-z]\.(?! \w\.))(?=\s)))++"
)
_SYMBOL = r"[\p{S}\p{No}\p{Co}%‰§¶†]"
_SHORT_GAP = regex.compile(rf"[{_GROUP_SPACES}{_DIGIT_SEPARATORS}]?")

_JOINER_CONTEXT = r"[\p{Latin}\p{Cyrillic}\p{Greek}\p{P}\s\d]"
_INVISIBLE = regex.compile(
    r"[[\p{Cf}&&\p{Default_Ignorable_Code_Point}]--[\u200c\u200d\u180e\U000e0020-\U000e007f]]"
    r"|[\p{Cc}--\s]"
    rf"|(?<=^|{_JOINER_CONTEXT})[\u200c\u200d]++(?=$|{_JOINER_CONTEXT})",
    regex.V1,
)
_LINE_SEPARATOR = regex.compile(r"[\r\v\f\x85\u2028\u2029]")


class SpanKind(Enum):
    """How a span passes through the engine."""

    NUMBER = auto()  # the engine reads it, or a placeholder
    VERBATIM = auto()  # the engine reads a placeholder: an address, or a run of a foreign script
    SYMBOL = auto()  # outside the vocabulary; part of an adjacent number, and otherwise markup
    MARKUP = auto()  # the engine does not read it: an inline tag, or an emoji
    BOUNDARY = auto()  # it separates sentences: a list marker, or a block-level tag
    TERM = auto()  # the engine reads it, and the glossary prescribes its translation


_MASK_CHARACTERS = {SpanKind.NUMBER: MASK_DIGIT, SpanKind.MARKUP: " ", SpanKind.BOUNDARY: "\t"}


class Span(NamedTuple):
    """A range of a line, in characters. `targets` holds its admissible forms, preferred first."""

    start: int
    end: int
    kind: SpanKind
    targets: tuple[str, ...]


def remove_invisible(line: str) -> str:
    """Returns `line` in NFC, without formatting characters that do not affect its meaning."""
    if not line.isprintable():
        line = _INVISIBLE.sub("", _LINE_SEPARATOR.sub(" ", line))
    return unicodedata.normalize("NFC", line)


def mask_spans(line: str, spans: Sequence[Span]) -> str:
    """Returns a string of the same length as `line` in which no span holds a sentence boundary."""
    parts: list[str] = []
    offset = 0
    for start, end, kind, _ in spans:
        parts += line[offset:start], _MASK_CHARACTERS.get(kind, MASK_LETTER) * (end - start)
        offset = end
    return "".join(parts) + line[offset:]


class SpanFinder:
    """Finds the protected spans of lines, for one model and direction."""

    def __init__(
        self, scripts: Collection[str], is_known: Callable[[str], bool], glossary: Glossary
    ) -> None:
        """The model reads `scripts` (ISO 15924 codes), and the symbols for which `is_known`."""
        self._is_known, self._glossary = is_known, glossary
        known = "".join(rf"\p{{{script}}}" for script in sorted({*scripts, "Zyyy", "Zinh"}))
        letter = rf"[\p{{L}}--[{known}]]"
        word = rf"{letter}(?:{letter}|[\p{{M}}ー]|(?<={WORD_CHARACTER}){WORD_CHARACTER})*+"
        foreign = rf"{word}(?:[\p{{P}}\p{{Zs}}]{{1,3}}{word})*+[。！？।؟]?"
        known_letter = rf"[\p{{L}}&&[{known}]--[{_PICTOGRAPH}]]"
        self._pattern = regex.compile(
            rf"(?<!\p{{L}})(?P<WORDS>(?:{known_letter}++,? )++)|"  # skips ordinary words at once
            rf"(?P<VERBATIM>{_ADDRESS}|{_IDENTIFIER}|<[\w.+\-]++@[\w.\-]++>)"
            rf"|(?P<MARKUP>{_TAG}|{_EMOJI}|&#?\w{{2,8}};|\*\*+)"
            rf"|(?P<NUMBER>(?:(?<![\w\-)%])[+\-−])?{NUMERAL.pattern})"
            rf"|(?P<FOREIGN>{foreign})|(?P<SYMBOL>{_SYMBOL})",
            regex.V1,
        )
        # A line that matches this has no span but list markers and terms. It is far faster to test.
        plain = rf"""[{known_letter} ,!?'’"„“”«»()\-]"""
        self._plain_text = regex.compile(rf"(?:{plain}++|[.;:](?: |$))*+", regex.V1)

    def find_spans(self, line: str) -> list[Span]:
        """Returns the spans of `line` from left to right, without overlaps."""
        marker = _LIST_MARKER.match(line)
        offset = marker.end() if marker else 0
        spans = [Span(0, offset, SpanKind.BOUNDARY, (line[:offset],))] if marker else []
        if not self._plain_text.fullmatch(line):
            spans += _merge_markup(line, _merge_adjacent(line, self._match_spans(line, offset)))
        terms = [
            Span(start, end, SpanKind.TERM, targets)
            for start, end, targets in self._glossary.find_terms(line)
        ]
        return _add_terms(spans, terms) if terms else spans

    def _match_spans(self, line: str, offset: int) -> Iterator[Span]:
        for match in self._pattern.finditer(line, offset):
            text, group = match[0], str(match.lastgroup)
            if group == "WORDS":
                continue
            if group == "FOREIGN":
                yield Span(
                    match.start(), match.end(), SpanKind.VERBATIM, (self._replace_terms(text),)
                )
            elif _BLOCK_TAG.match(text):
                yield Span(match.start(), match.end(), SpanKind.BOUNDARY, (text,))
            elif group != "SYMBOL" or not self._is_known(text):
                yield Span(match.start(), match.end(), SpanKind[group], (text,))

    def _replace_terms(self, text: str) -> str:
        parts: list[str] = []
        offset = 0
        for start, end, targets in self._glossary.find_terms(text):
            parts += text[offset:start], targets[0]
            offset = end
        return "".join(parts) + text[offset:]


def _merge_adjacent(line: str, spans: Iterable[Span]) -> Iterator[Span]:
    """Joins spans whose numerals or placeholders would otherwise read as one numeral."""
    run: list[Span] = []
    for span in spans:
        if run and not (
            span.kind is not SpanKind.BOUNDARY is not run[-1].kind
            and _SHORT_GAP.fullmatch(line, run[-1].end, span.start)
        ):
            yield from _merge_run(line, run)
            run = []
        run.append(span)
    yield from _merge_run(line, run)


def _merge_markup(line: str, spans: Iterable[Span]) -> list[Span]:
    """Joins markup spans that touch."""
    merged: list[Span] = []
    for span in spans:
        if (
            merged
            and span.kind is merged[-1].kind is SpanKind.MARKUP
            and span.start == merged[-1].end
        ):
            merged[-1] = merged[-1]._replace(end=span.end, targets=())
        else:
            merged.append(span)
    return [
        span._replace(targets=span.targets or (line[span.start : span.end],)) for span in merged
    ]


def _merge_run(line: str, run: Sequence[Span]) -> Sequence[Span]:
    if all(span.kind in (SpanKind.SYMBOL, SpanKind.MARKUP) for span in run):
        return [span._replace(kind=SpanKind.MARKUP) for span in run]
    indices = [index for index, span in enumerate(run) if span.kind is not SpanKind.MARKUP]
    first, last = indices[0], indices[-1]
    if first == last:
        return run
    parts = [run[first].targets[0]]
    for index in range(first + 1, last + 1):
        parts += line[run[index - 1].end : run[index].start], run[index].targets[0]
    merged = Span(run[first].start, run[last].end, SpanKind.VERBATIM, ("".join(parts),))
    return [*run[:first], merged, *run[last + 1 :]]


def _add_terms(spans: Sequence[Span], terms: Sequence[Span]) -> list[Span]:
    """Adds each term that overlaps no span, or that contains each span that it overlaps."""
    merged, index = [], 0
    for term in terms:
        while index < len(spans) and spans[index].end <= term.start:
            merged.append(spans[index])
            index += 1
        end_index = index
        while end_index < len(spans) and spans[end_index].start < term.end:
            end_index += 1
        if all(
            term.start <= span.start and span.end <= term.end for span in spans[index:end_index]
        ):
            merged.append(term)
            index = end_index
    return [*merged, *spans[index:]]
