"""Turns a sentence with protected spans into the input of an engine."""

from collections.abc import Iterator, Sequence
from itertools import chain, count
from typing import NamedTuple

import regex

from fairseq_umt.text.casing import Casing, Truecaser, find_emphasis
from fairseq_umt.text.hypotheses import TextRange
from fairseq_umt.text.scripts import WORD_CHARACTER
from fairseq_umt.text.spans import NUMERAL, Span, SpanKind

MARKER = "\ufffc"  # stands for a span while the case of the text around it changes

_SHORT_INTEGER = regex.compile(r"\d{1,4}")
_SHORT_NUMBER = regex.compile(r"\d{1,4}(?:\D\d{1,4})?")
_ATTACHED_WORD = regex.compile(r"[^\w\s.,;:!?]{0,5}[\w\p{Sc}]")
_SEPARATED_WORDS = regex.compile(rf"{WORD_CHARACTER}{{2}}", regex.V1)


class MaskedSentence(NamedTuple):
    """The input of an engine, with what is needed to restore its translation."""

    text: str
    spans: Sequence[Span]  # in `text`; markup is empty there, or one space
    casing: Casing
    emphasis: Sequence[Sequence[TextRange]]  # runs of words in `text` that were in capitals


class SentenceMasker:
    """Truecases sentences, removes their markup, and puts placeholders for their other spans.

    Placeholders are integers, which every engine copies better than a symbol that it has not seen.
    """

    def __init__(
        self, truecaser: Truecaser, placeholders: Sequence[str], *, splits_numbers: bool
    ) -> None:
        """`placeholders` are in order of preference. `splits_numbers` masks `3.5` too."""
        self._truecaser, self._placeholders = truecaser, placeholders
        self._readable_number = _SHORT_INTEGER if splits_numbers else _SHORT_NUMBER

    def mask(self, sentence: str, spans: Sequence[Span]) -> MaskedSentence:
        """Returns the engine's input for `sentence`, to which the offsets of `spans` refer."""
        if spans:
            text, spans, casing = self._mask_spans(sentence, spans)
        else:
            text, casing = self._truecaser.normalize(sentence)
        is_mixed = text != sentence and casing is not Casing.UPPER
        return MaskedSentence(
            text, spans, casing, find_emphasis(sentence, text) if is_mixed else ()
        )

    def _mask_spans(self, sentence: str, spans: Sequence[Span]) -> tuple[str, list[Span], Casing]:
        gaps, terms, casing = self._truecase_around(sentence, spans)
        placeholders = self._iter_placeholders(sentence)
        text = gaps[0]
        masked_spans: list[Span] = []
        for span, next_gap in zip(spans, gaps[1:], strict=True):
            kind, targets = span.kind, span.targets
            if kind is SpanKind.TERM:
                replacement = next(terms)
            elif kind is SpanKind.MARKUP:
                replacement = ""
                if not _ATTACHED_WORD.match(sentence, span.end):  # it takes the space before it
                    min_length = masked_spans[-1].end if masked_spans else 0
                    length = max(len(text.rstrip()), min_length)
                    text, targets = text[:length], (text[length:] + targets[0],)
                elif targets[0][0] != "<" and _SEPARATED_WORDS.match(text[-1:] + next_gap[:1]):
                    replacement = " "
            elif kind is SpanKind.NUMBER and self._readable_number.fullmatch(targets[0]):
                replacement = targets[0]
            else:
                kind, replacement = SpanKind.VERBATIM, next(placeholders)
            masked_spans.append(Span(len(text), len(text) + len(replacement), kind, targets))
            text += replacement + next_gap
        return text, masked_spans, casing

    def _truecase_around(
        self, sentence: str, spans: Sequence[Span]
    ) -> tuple[list[str], Iterator[str], Casing]:
        """Returns the texts between `spans` and those of the terms, truecased, and the casing."""
        boundary = "\0"  # unlike `MARKER`, it does not hide the first word
        parts: list[str] = []
        offset = 0
        for start, end, kind, _ in spans:
            if kind is SpanKind.TERM:
                content = sentence[start:end]
            else:
                content = "" if kind is SpanKind.MARKUP else MARKER
            parts += sentence[offset:start], content
            offset = end
        text, casing = self._truecaser.normalize(boundary.join([*parts, sentence[offset:]]))
        parts = text.split(boundary)
        contents = zip(spans, parts[1::2], strict=True)
        return parts[::2], (part for span, part in contents if span.kind is SpanKind.TERM), casing

    def _iter_placeholders(self, sentence: str) -> Iterator[str]:
        numerals = set(NUMERAL.findall(sentence))
        candidates = chain(self._placeholders, map(str, count(1001)))
        return (candidate for candidate in candidates if candidate not in numerals)
