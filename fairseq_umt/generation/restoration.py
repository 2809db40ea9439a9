"""Puts the protected spans of a sentence into its translation, whatever the engine wrote."""

import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import NamedTuple

import regex

from fairseq_umt.generation.masking import MARKER, MaskedSentence
from fairseq_umt.text.casing import Casing, Truecaser
from fairseq_umt.text.hypotheses import AlignmentQuery, TextRange
from fairseq_umt.text.readers import NO_BREAK_SPACES
from fairseq_umt.text.scripts import (
    WORD_UNIT,
    find_phrase,
    is_unsegmented_character,
    is_word_boundary,
)
from fairseq_umt.text.spans import NUMERAL, Span, SpanKind

Aligner = Callable[[Sequence[AlignmentQuery]], Sequence[TextRange | None]]

_DIGITS = regex.compile(r"\d+")
_QUANTITY = regex.compile(r"\d+(?:[.,'’\s]\d{3})*(?:[.,]\d+)?")
_ADJACENT_NUMBERS = regex.compile(r"\d(?:\d| \d{3}(?!\d))")
_NUMERAL_GAP = regex.compile(r"\W{1,3}")
_NUMERIC_LETTER = regex.compile(r"[\P{Numeric_Type=None}--\d]", regex.V1)  # 三, ½, Ⅳ
# East Asian languages number the months, and count in powers of 10,000.
_MONTH_SUFFIXES, _MYRIAD_SUFFIXES = tuple("月월"), tuple("万萬亿億만억")
_NO_BREAK_SPACES = tuple(NO_BREAK_SPACES)
_OPENING_TAG = regex.compile(r"<\w")


class _Edit(NamedTuple):
    start: int
    end: int
    text: str
    follows_casing: bool = False
    order: int = 0  # among insertions at one offset


def _get_digit_groups(numeral: str) -> list[str]:
    """Returns the runs of digits of `numeral`, in ASCII."""
    groups = _DIGITS.findall(numeral)
    return ["".join(str(unicodedata.digit(digit)) for digit in group) for group in groups]


def _is_localized(source_numeral: str, output_numeral: str) -> bool:
    """Returns whether the two differ at most in their script and their decimal or group marks."""
    if _get_digit_groups(source_numeral) != _get_digit_groups(output_numeral):
        return False
    if " " in output_numeral and not set(source_numeral).isdisjoint(NO_BREAK_SPACES):
        return False
    return all(_QUANTITY.fullmatch(numeral) for numeral in (source_numeral, output_numeral))


class Restoration:
    """The edits that give one translation exactly the spans of its source.

    The constructor finds the spans that the engine copied or garbled. `restore_spans` then aligns
    or inserts the others.
    """

    def __init__(self, sentence: MaskedSentence, output: str) -> None:
        self._sentence, self._output = sentence, output.replace(MARKER, "")
        self._edits: list[_Edit] = []
        self._upper_case_ranges: list[TextRange] = []
        self.emphasis = sentence.emphasis
        self.unresolved: list[Span] = []
        self.has_new_digits = False  # in a surplus numeral; a retry can suppress those
        if sentence.spans or _DIGITS.search(output):
            self._match_terms()
            self._match_numerals()

    def build_query(self, start: int, end: int) -> AlignmentQuery:
        """Returns the query for a range of the masked sentence."""
        return AlignmentQuery(self._sentence.text, start, end, self._output)

    def replace_aligned(self, span: Span, aligned: TextRange | None) -> None:
        """Resolves `span` by replacing the `aligned` range of the output, if that is unclaimed."""
        if aligned and self._is_unclaimed(aligned):
            self.unresolved.remove(span)
            self._replace(aligned, span)

    def get_insertions(self) -> list[tuple[Span, TextRange | None]]:
        """Returns each span to insert, in source order, and the adjacent word that positions it."""
        markup = [span for span in self._sentence.spans if span.kind is SpanKind.MARKUP]
        if not (markup or self.unresolved):
            return []
        words = [match.span() for match in WORD_UNIT.finditer(self._sentence.text)]
        insertions: list[tuple[Span, TextRange | None]] = []
        for span in sorted([*markup, *self.unresolved], key=lambda span: span[:2]):
            previous = bisect_left(words, span.start, key=itemgetter(0)) - 1
            following = bisect_right(words, span.end, key=itemgetter(1))
            if previous < 0 or following == len(words):
                insertions.append((span, None))
            elif self._is_opening(span):
                insertions.append((span, (max(words[following][0], span.end), words[following][1])))
            else:
                insertions.append((span, (words[previous][0], min(words[previous][1], span.start))))
        return insertions

    def insert(self, insertions: Sequence[tuple[Span, TextRange | None, TextRange | None]]) -> None:
        """Inserts spans, given with their adjacent words and the output ranges aligned to those."""
        offsets = [self._find_offset(*insertion) for insertion in insertions]
        for index in range(1, len(insertions)):
            (opening, _, first), (_, _, last) = insertions[index - 1 : index + 1]
            if first and last and last[1] <= first[0] and self._is_opening(opening):
                offsets[index - 1 : index + 1] = last[0], first[1]  # the enclosed words swapped
        min_offset = 0
        for order, ((span, _, _), offset) in enumerate(zip(insertions, offsets, strict=True)):
            if span.kind is SpanKind.MARKUP:
                offset = max(offset, min_offset)  # tags keep their order, and so their nesting
            for edit in self._edits:
                if edit.start < offset < edit.end:
                    offset = edit.end
            text, end = span.targets[0], offset
            if span.kind is SpanKind.MARKUP:
                min_offset = offset
                if span.end > span.start and self._is_unclaimed_space(offset):
                    end = min_offset = offset + 1
            else:
                text = self._pad(text, offset)
            self._edits.append(_Edit(offset, end, text, self._follows_casing(span), order))

    def emphasize(self, aligned_words: Sequence[TextRange | None]) -> None:
        """Marks for capitals the output from the first to the last of `aligned_words`."""
        if ranges := [*filter(None, aligned_words)]:
            self._upper_case_ranges.append((min(ranges)[0], max(ranges)[1]))

    def build_text(self, truecaser: Truecaser) -> str:
        """Applies the edits, and gives the text around the spans the casing of the source."""
        for start, end in self._upper_case_ranges:
            for match in WORD_UNIT.finditer(self._output, start, end):
                if self._is_unclaimed(match.span()):
                    text = truecaser.restore(match[0], Casing.UPPER)
                    self._edits.append(_Edit(match.start(), match.end(), text, True))
        if not self._edits:
            return truecaser.restore(self._output, self._sentence.casing)
        parts, frozen_texts, offset, previous_text = [], [], 0, ""
        for edit in sorted(self._edits, key=lambda edit: (edit.start, edit.end, edit.order)):
            gap = self._output[offset : edit.start]
            # Two numbers must not read as one, such as "12 345".
            if previous_text and _ADJACENT_NUMBERS.match(previous_text[-1] + gap + edit.text):
                gap = "," if edit.text[:1] == " " else ", "
            parts.append(gap)
            previous_text = edit.text or previous_text + gap
            if edit.follows_casing:
                parts.append(edit.text)
            else:
                parts.append(MARKER)
                frozen_texts.append(edit.text)
            offset = max(offset, edit.end)
        text = "".join(parts) + self._output[offset:]
        gaps = truecaser.restore(text, self._sentence.casing).split(MARKER)
        return "".join(map("".join, zip(gaps, [*frozen_texts, ""], strict=True))).strip(" ")

    def _match_terms(self) -> None:
        terms = [span for span in self._sentence.spans if span.kind is SpanKind.TERM]
        for span in sorted(terms, key=lambda span: -len(span.targets[0])):
            for target in span.targets:
                if ranges := [*filter(self._is_unclaimed, find_phrase(self._output, target))]:
                    self._replace(
                        self._find_nearest(span, ranges), span._replace(targets=(target,))
                    )
                    break
            else:
                self.unresolved.append(span)

    def _match_numerals(self) -> None:
        output, source = self._output, self._sentence.text
        ranges = [*filter(self._is_unclaimed, map(regex.Match.span, NUMERAL.finditer(output)))]
        digits = {
            (start, end): "".join(_get_digit_groups(output[start:end])) for start, end in ranges
        }
        missing = []
        for span in self._sentence.spans:
            if span.kind not in (SpanKind.NUMBER, SpanKind.VERBATIM):
                continue
            expected = "".join(_get_digit_groups(source[span.start : span.end]))
            copies = [key for key in ranges if self._is_copy(span, expected, digits[key], key[1])]
            if not copies:
                missing.append(span)
                continue
            start, end = self._find_nearest(span, copies)
            ranges.remove((start, end))
            if span.kind is SpanKind.NUMBER and (
                output.startswith(_MYRIAD_SUFFIXES, end)
                or _is_localized(span.targets[0], output[start:end])
            ):
                span = span._replace(targets=(output[start:end],))
            self._replace((start, end), span)
        ranges = [key for key in ranges if not output.startswith(_MONTH_SUFFIXES, key[1])]
        for index in reversed(range(1, len(ranges))):  # "12, 50" is one garbled numeral
            gap = ranges[index - 1][1], ranges[index][0]
            is_split = _NUMERAL_GAP.fullmatch(output, *gap) and self._is_unclaimed(gap)
            if is_split and len(ranges) > len(missing):
                ranges[index - 1 : index + 1] = [(ranges[index - 1][0], ranges[index][1])]
        for span in missing:
            if ranges:
                garbled = self._find_nearest(span, ranges)
                ranges.remove(garbled)
                self._replace(garbled, span)
            else:
                self.unresolved.append(span)
        if ranges and not _NUMERIC_LETTER.search(source):
            self._delete_numerals(ranges)

    def _is_copy(self, span: Span, expected: str, digits: str, end: int) -> bool:
        if span.kind is SpanKind.NUMBER and self._output.startswith(_MYRIAD_SUFFIXES, end):
            return digits.strip("0") == expected.strip("0")
        return digits == expected

    def _delete_numerals(self, ranges: Sequence[TextRange]) -> None:
        source_characters = set(self._sentence.text)
        for start, end in ranges:
            digits = {*filter(str.isdigit, self._output[start:end])}
            self.has_new_digits |= not digits <= source_characters
            if self._is_unclaimed_space(start - 1) and is_word_boundary(self._output, end):
                start -= 1
            self._edits.append(_Edit(start, end, "", follows_casing=True))

    def _replace(self, output_range: TextRange, span: Span) -> None:
        (start, end), text, source = output_range, span.targets[0], self._sentence.text
        # A no-break space beside the span stays with it, though the engine wrote a plain one.
        if source.startswith(_NO_BREAK_SPACES, span.end) and self._is_unclaimed_space(end):
            text, end = text + source[span.end], end + 1
        if source.endswith(_NO_BREAK_SPACES, 0, span.start) and self._is_unclaimed_space(start - 1):
            text, start = source[span.start - 1] + text, start - 1
        self._edits.append(_Edit(start, end, text, self._follows_casing(span)))

    def _follows_casing(self, span: Span) -> bool:
        return span.kind is SpanKind.TERM and span.targets[0].islower()

    def _is_unclaimed(self, output_range: TextRange) -> bool:
        start, end = output_range
        return not any(edit.start < end and start < edit.end for edit in self._edits)

    def _is_unclaimed_space(self, offset: int) -> bool:
        return self._output[offset : offset + 1] == " " and self._is_unclaimed((offset, offset + 1))

    def _is_opening(self, span: Span) -> bool:
        """Returns whether `span` is markup that belongs to the word after it."""
        source = self._sentence.text
        before, after = source[span.start - 1 : span.start], source[span.start : span.start + 1]
        if span.kind is not SpanKind.MARKUP or not after.strip():
            return False
        if _OPENING_TAG.match(span.targets[0]) or before.isspace():
            return True
        return after.isalnum() and not before.isalnum()

    def _scale_offset(self, source_offset: int) -> float:
        return source_offset * len(self._output) / len(self._sentence.text)

    def _find_nearest(self, span: Span, ranges: Sequence[TextRange]) -> TextRange:
        offset = self._scale_offset(span.start)
        return min(ranges, key=lambda output_range: abs(output_range[0] - offset))

    def _find_offset(self, span: Span, word: TextRange | None, aligned: TextRange | None) -> int:
        """Returns the output offset for `span`: by alignment, or else by relative position."""
        source, output = self._sentence.text, self._output
        if word and aligned:
            if self._is_opening(span):
                punctuation = source[span.end : word[0]]
                if output.endswith(punctuation, 0, aligned[0]):
                    return aligned[0] - len(punctuation)
                return aligned[0]
            punctuation = source[word[1] : span.start]
            if output.startswith(punctuation, aligned[1]):
                return aligned[1] + len(punctuation)
            return aligned[1]
        words = [match.span() for match in WORD_UNIT.finditer(output)]
        if not words:
            return 0
        if word:
            side = 0 if self._is_opening(span) else 1
            offset = self._scale_offset(span.start)
            return min((bounds[side] for bounds in words), key=lambda bound: abs(bound - offset))
        if WORD_UNIT.search(source, 0, span.start):  # no word follows
            tail = source[span.end :]
            return len(output) - len(tail) if output.endswith(tail) else words[-1][1]
        return span.start if output.startswith(source[: span.start]) else words[0][0]

    def _pad(self, text: str, offset: int) -> str:
        """Adds the spaces that separate `text`, inserted at `offset`, from its neighbors."""
        before, after = self._output[offset - 1 : offset], self._output[offset : offset + 1]
        follows_edit = any(edit.end == offset for edit in self._edits)
        if before.strip() and (follows_edit or not is_unsegmented_character(before)):
            text = f" {text}"
        if not before.strip() or (after.isalnum() and not is_unsegmented_character(after)):
            text = f"{text} "
        return text


def restore_spans(restorations: Sequence[Restoration], align: Aligner) -> None:
    """Completes `restorations` with at most three batched calls of `align`."""
    unresolved = [(item, span) for item in restorations for span in item.unresolved]
    queries = [item.build_query(span.start, span.end) for item, span in unresolved]
    for (item, span), aligned in zip(unresolved, align(queries) if queries else [], strict=True):
        item.replace_aligned(span, aligned)
    pending = [(item, spans) for item in restorations if (spans := item.get_insertions())]
    queries = [item.build_query(*word) for item, spans in pending for _, word in spans if word]
    answers = iter(align(queries) if queries else [])
    for item, spans in pending:
        item.insert([(span, word, next(answers) if word else None) for span, word in spans])
    runs = [(item, words) for item in restorations for words in item.emphasis]
    queries = [item.build_query(*word) for item, words in runs for word in words]
    answers = iter(align(queries) if queries else [])
    for item, words in runs:
        item.emphasize([next(answers) for _ in words])
