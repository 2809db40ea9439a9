"""Sentence boundaries, in time linear in the length of the text."""

from collections.abc import Callable, Iterator

import regex
import sentencex

from fairseq_umt.text.hypotheses import TextRange

MASK_LETTER, MASK_DIGIT = "X", "0"  # a run of these is never split
MAX_SENTENCE_LENGTH = 2000  # characters; sentencex is quadratic in the number of quotations

_BLOCK = regex.compile(r"[^\t\n]+")
_INNER_TERMINAL = regex.compile(r"[\p{Sentence_Terminal}…;\u037e\u0f0d]\W{0,40}\w")
_OPENING_MARK = regex.compile(r"""(?<!\S)["'(\[\p{Pi}„‚»](?=\w)""")
_LOWER_CASE_CONTINUATION = regex.compile(r"""(?<=[?!"')\]\p{Pi}\p{Pf}]\s{0,3})\p{Ll}""")
# An initial, an ordinal or a short abbreviation, then the next word: "M. Dupont", "19. Tag".
_AMBIGUOUS_PERIOD = regex.compile(
    r"(?<=(?<![\w'’,:\-])(?:[\p{Lu}\p{Ll}]|\d{1,3}|[DMNS][rRtT])\.\s{0,3})(\w+)"
)
_LAST_SPACE = regex.compile(r"\s", regex.REVERSE)
_UNMASKED_CHARACTER = regex.compile(rf"[^{MASK_LETTER}{MASK_DIGIT}\p{{M}}]")


def split_sentences(text: str, language: str | None) -> list[str]:
    """Returns the sentences of `text`. An unknown `language` gets sentencex's default rules."""
    return [text[start:end] for start, end in find_sentences(text, language or "en")]


def find_sentences(
    text: str,
    language: str,
    *,
    split: bool = True,
    is_opener: Callable[[str], bool] = lambda word: False,
) -> Iterator[TextRange]:
    """Yields the range of each sentence of `text`, without surrounding whitespace.

    Tabs and line feeds always end a sentence, as does `MAX_SENTENCE_LENGTH`. Sentence-final
    punctuation does so only if `split` is true, and a period after an initial or an ordinal only
    if `is_opener` holds for the next word.
    """
    for block in _BLOCK.finditer(text):
        start, block_end = block.span()
        while start < block_end:
            window_end = _find_window_end(text, start, block_end)
            ends = _find_sentence_ends(text[start:window_end], language, is_opener) if split else []
            if not ends or window_end == block_end:
                ends.append(window_end - start)
            for end in [start + offset for offset in ends]:
                sentence = text[start:end].lstrip()
                if sentence:
                    yield end - len(sentence), end - len(sentence) + len(sentence.rstrip())
                start = end


def _find_window_end(text: str, start: int, end: int) -> int:
    limit = start + MAX_SENTENCE_LENGTH
    if end <= limit:
        return end
    boundary = _LAST_SPACE.search(text, start + MAX_SENTENCE_LENGTH // 2, limit)
    boundary = boundary or _UNMASKED_CHARACTER.search(text, limit, end)
    return boundary.start() if boundary else end


def _find_sentence_ends(text: str, language: str, is_opener: Callable[[str], bool]) -> list[int]:
    """Returns the offsets at which the second and later sentences start."""
    if not _INNER_TERMINAL.search(text):
        return []
    has_capitals = not text.islower()

    def starts_sentence(offset: int) -> bool:
        if not offset or text[offset] in ",;:":
            return False
        if has_capitals and _LOWER_CASE_CONTINUATION.match(text, offset):
            return False
        ambiguous = _AMBIGUOUS_PERIOD.match(text, offset)
        return not ambiguous or is_opener(ambiguous[1])

    # sentencex keeps a quotation whole, but a model would drop its second sentence.
    boundaries = sentencex.get_sentence_boundaries(language, _OPENING_MARK.sub(MASK_LETTER, text))
    return [*filter(starts_sentence, (boundary["start_index"] for boundary in boundaries))]
