"""The document front end: translates real text with an engine for single, clean sentences."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import compress
from math import isfinite
from pathlib import Path
from typing import NamedTuple

import regex

from fairseq_umt.errors import require_integer
from fairseq_umt.generation.headings import is_heading, repair_heading
from fairseq_umt.generation.masking import MARKER, MaskedSentence, SentenceMasker
from fairseq_umt.generation.protocol import Translator
from fairseq_umt.generation.restoration import Restoration, restore_spans
from fairseq_umt.text.casing import Casing, Truecaser, WordCosts
from fairseq_umt.text.glossary import Glossary, get_glossary_path
from fairseq_umt.text.hypotheses import Translation, combine_n_best, concat_translations
from fairseq_umt.text.readers import require_lines
from fairseq_umt.text.sentences import find_sentences
from fairseq_umt.text.spans import (
    Span,
    SpanFinder,
    SpanKind,
    mask_spans,
    remove_invisible,
)
from fairseq_umt.text.term_pairs import read_term_pairs

_LETTER = regex.compile(r"\p{L}")
_FULL_WIDTH_TERMINAL = regex.compile(r"[。！？][\p{Pe}\p{Pf}]?$")


class DocumentTranslator:
    """Translates lines of real documents. `fairseq_umt.load` returns one.

    Each line is split into sentences, which `engine` translates in one batch. Numbers, addresses,
    markup, casing and glossary terms are restored in its output.
    """

    def __init__(
        self,
        engine: Translator,
        *,
        glossary: Sequence[tuple[str, str]] = (),
        glossary_directory: Path | None = None,
        sentence_split: bool = True,
        is_pretokenized: Callable[[str], bool] | None = None,
    ) -> None:
        """`glossary` has (source, target) terms, which override those in `glossary_directory`.

        A line for which `is_pretokenized` holds goes to `engine` unchanged.
        """
        self._is_pretokenized = is_pretokenized or (lambda line: False)
        self.engine = engine
        self._glossary, self._glossary_directory = glossary, glossary_directory
        self._sentence_split = sentence_split
        self._get_pipeline = cache(self._build_pipeline)

    def check_direction(self, source: str, target: str) -> None:
        """Raises `InputError` unless the engine translates `source` into `target`."""
        self.engine.check_direction(source, target)

    def translate(
        self, lines: Sequence[str], source: str, target: str, beam: int | None = None
    ) -> list[str]:
        """Returns one translation for each line. `beam` defaults to the engine's beam size."""
        return [best.text for (best,) in self.translate_n_best(lines, source, target, beam)]

    def translate_n_best(
        self,
        lines: Sequence[str],
        source: str,
        target: str,
        beam: int | None = None,
        n_best: int = 1,
    ) -> list[list[Translation]]:
        """Returns 1 to `n_best` distinct translations of each line, best first."""
        require_lines(lines)
        require_integer("n_best", n_best, 1)
        if beam is not None:
            require_integer("beam", beam, 1)
        self.check_direction(source, target)
        pipeline = self._get_pipeline(source, target)
        is_pretokenized = list(map(self._is_pretokenized, lines))
        if not any(is_pretokenized):
            return pipeline.translate(lines, beam, n_best)
        raw_lines = [line for line, flag in zip(lines, is_pretokenized, strict=True) if not flag]
        subword_lines = list(compress(lines, is_pretokenized))
        raw_results = iter(pipeline.translate(raw_lines, beam, n_best))
        subword_results = iter(
            self.engine.translate_n_best(subword_lines, source, target, beam, n_best)
        )
        return [next(subword_results if flag else raw_results) for flag in is_pretokenized]

    def _build_pipeline(self, source: str, target: str) -> "_Pipeline":
        truecaser = Truecaser(target, partial(self.engine.compute_word_costs, language=target))
        default_pairs = []
        if self._glossary_directory:
            path = get_glossary_path(self._glossary_directory, source, target)
            if path.is_file() and path.stat().st_size:
                default_pairs = [
                    (
                        term,
                        truecaser.truecase(translation) if translation.islower() else translation,
                    )
                    for term, translation in read_term_pairs(path)
                ]
        user_pairs = self._glossary
        if user_pairs and tuple(user_pairs[0]) == (source, target):  # a header row
            user_pairs = user_pairs[1:]
        elif user_pairs and tuple(user_pairs[0]) == (target, source):
            user_pairs = [(term, translation) for translation, term in user_pairs[1:]]
        glossary = Glossary(default_pairs, user_pairs)
        return _Pipeline(self.engine, source, target, glossary, truecaser, self._sentence_split)


class _Document(NamedTuple):
    """A line as its sentences for the engine, and the text before, between and after them."""

    sentences: list[MaskedSentence]
    gaps: list[str]


class _Pipeline:
    """The front end for one direction."""

    def __init__(
        self,
        engine: Translator,
        source: str,
        target: str,
        glossary: Glossary,
        target_truecaser: Truecaser,
        sentence_split: bool,
    ) -> None:
        self._engine, self._source, self._target = engine, source, target
        self._target_truecaser = target_truecaser
        compute_costs = partial(engine.compute_word_costs, language=source)
        is_known = cache(lambda symbol: isfinite(compute_costs([symbol])[0]))
        self._span_finder = SpanFinder(engine.get_scripts(source), is_known, glossary)
        self._source_truecaser = Truecaser(source, compute_costs)
        self._find_sentences = partial(
            find_sentences,
            language=source,
            split=sentence_split,
            is_opener=self._source_truecaser.is_capitalized_entry,
        )
        self._masker = SentenceMasker(
            self._source_truecaser,
            _rank_placeholders(compute_costs, prefer_unknown=engine.is_phrase_based),
            splits_numbers=engine.is_phrase_based,
        )

    def translate(
        self, lines: Sequence[str], beam: int | None, n_best: int
    ) -> list[list[Translation]]:
        documents = [self._parse_line(line) for line in lines]
        sentences = [sentence for document in documents for sentence in document.sentences]
        self._rescore_case(sentences)
        n_best_lists = iter(self._translate_sentences(sentences, beam, n_best))
        results = []
        for document in documents:
            if not document.sentences:
                features = (0.0,) * self._engine.feature_count
                results.append([Translation(document.gaps[0], 1.0, 0.0, features)])
                continue
            translations: dict[str, Translation] = {}
            for parts in combine_n_best([next(n_best_lists) for _ in document.sentences], n_best):
                text = _join_sentences(document, [part.text for part in parts])
                translations.setdefault(text, concat_translations(parts, text))
            results.append(list(translations.values()))
        return results

    def _parse_line(self, original_line: str) -> _Document:
        line = remove_invisible(original_line).replace(MARKER, "")
        spans = self._span_finder.find_spans(line)
        sentences, gaps, gap_parts = [], [], []
        offset = index = 0
        for start, end in self._find_sentences(mask_spans(line, spans)):
            sentence_spans = []
            while index < len(spans) and spans[index].start < end:
                span = spans[index]
                if span.start >= start:
                    sentence_spans.append(
                        span._replace(start=span.start - start, end=span.end - start)
                    )
                index += 1
            sentence = line[start:end]
            gap_parts.append(line[offset:start])
            offset = end
            if any(map(_LETTER.search, _iter_gaps(sentence, sentence_spans))):
                sentences.append(self._masker.mask(sentence, sentence_spans))
                gaps.append("".join(gap_parts))
                gap_parts = []
            else:
                gap_parts.append(self._translate_without_engine(sentence, sentence_spans))
        gaps.append("".join(gap_parts) + line[offset:])
        return _Document(sentences, [original_line] if gaps == [line] else gaps)

    def _translate_without_engine(self, sentence: str, spans: Sequence[Span]) -> str:
        """Translates a sentence that has no letters outside its spans."""
        texts = [span.targets[0] for span in spans]
        is_term = len(spans) == 1 and spans[0].kind is SpanKind.TERM
        if is_term and texts[0].islower() and self._source_truecaser.truecase(sentence) != sentence:
            _, casing = self._source_truecaser.normalize(sentence)
            texts = [self._target_truecaser.restore(texts[0], casing)]
        return "".join(map("".join, zip(_iter_gaps(sentence, spans), [*texts, ""], strict=True)))

    def _rescore_case(self, sentences: list[MaskedSentence]) -> None:
        """Refines, in place, the sentences whose ordinary case came from the vocabulary alone."""
        indices = [
            index
            for index, sentence in enumerate(sentences)
            if sentence.casing in (Casing.UPPER, Casing.TITLE, Casing.HEADLINE)
        ]
        texts = self._source_truecaser.rescore(
            [sentences[index].text for index in indices],
            partial(self._engine.score_words, language=self._source),
        )
        for index, text in zip(indices, texts, strict=True):
            sentences[index] = sentences[index]._replace(text=text)

    def _translate_sentences(
        self, sentences: Sequence[MaskedSentence], beam: int | None, n_best: int
    ) -> list[list[Translation]]:
        results = self._run_engine(sentences, beam, n_best, avoid_new_digits=False)
        # Deleting a numeral would lose "twenty" written as "20", so the engine tries again first.
        indices = [index for index, result in enumerate(results) if result[0][1].has_new_digits]
        retried = self._run_engine([sentences[index] for index in indices], beam, n_best, True)
        for index, result in zip(indices, retried, strict=True):
            results[index] = result
        restore_spans(
            [restoration for result in results for _, restoration in result],
            partial(self._engine.align_ranges, source=self._source, target=self._target),
        )
        return [
            [
                Translation(restoration.build_text(self._target_truecaser), *translation[1:])
                for translation, restoration in result
            ]
            for result in results
        ]

    def _run_engine(
        self,
        sentences: Sequence[MaskedSentence],
        beam: int | None,
        n_best: int,
        avoid_new_digits: bool,
    ) -> list[list[tuple[Translation, Restoration]]]:
        if not sentences:
            return []
        texts = [sentence.text for sentence in sentences]
        n_best_lists = self._engine.translate_n_best(
            texts, self._source, self._target, beam, n_best, avoid_new_digits=avoid_new_digits
        )
        return [
            [(entry, _start_restoration(sentence, entry.text)) for entry in n_best_list]
            for sentence, n_best_list in zip(sentences, n_best_lists, strict=True)
        ]


def _rank_placeholders(compute_costs: WordCosts, *, prefer_unknown: bool) -> list[str]:
    """Returns integers in the order in which an engine copies them best.

    A neural model copies frequent ones best. A phrase-based system copies any unknown word, and
    would translate a known one with its usual context, such as "million".
    """
    candidates = range(701, 800) if prefer_unknown else range(21, 100)
    numerals = [str(number) for number in candidates if number % 10]  # round ones get spelled out
    costs = dict(zip(numerals, compute_costs(numerals), strict=True))
    return sorted(numerals, key=costs.__getitem__, reverse=prefer_unknown)


def _start_restoration(sentence: MaskedSentence, output: str) -> Restoration:
    if is_heading(sentence.text):
        output = repair_heading(sentence.text, output)
    return Restoration(sentence, output)


def _iter_gaps(sentence: str, spans: Sequence[Span]) -> Iterator[str]:
    """Yields the text before, between and after `spans`."""
    offset = 0
    for span in spans:
        yield sentence[offset : span.start]
        offset = span.end
    yield sentence[offset:]


def _join_sentences(document: _Document, translations: Sequence[str]) -> str:
    """Joins `translations` with the source's spacing, adapted to full-width punctuation."""
    parts = [document.gaps[0]]
    for index, (sentence, text) in enumerate(zip(document.sentences, translations, strict=True)):
        gap = document.gaps[index + 1]
        if index + 1 < len(translations) and gap in ("", " "):
            is_full_width = bool(_FULL_WIDTH_TERMINAL.search(text))
            if is_full_width != bool(_FULL_WIDTH_TERMINAL.search(sentence.text)):
                gap = "" if is_full_width else " "
        parts += text, gap
    return "".join(parts)
