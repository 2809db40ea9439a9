"""Letter case: detection, truecasing from a vocabulary, and each language's rules."""

import math
import unicodedata
from collections.abc import Callable, Container, Sequence
from enum import Enum, auto
from functools import lru_cache
from itertools import groupby
from operator import itemgetter

import regex

from fairseq_umt.text.hypotheses import TextRange
from fairseq_umt.text.scripts import WORD_UNIT

# Returns the cost of each word under a vocabulary: below 2 for an entry, and more for any other.
WordCosts = Callable[[Sequence[str]], list[float]]
MAX_ENTRY_COST = 2.0
# Returns the log-probability of each word of each sentence, or None without a language model.
WordScorer = Callable[[Sequence[str]], list[list[float]] | None]

_DOTTED_I_LANGUAGES = {"tr", "tur", "az", "aze", "azj", "crh", "gag"}
_NOUN_CAPITALIZING_LANGUAGES = {"de", "deu", "gsw", "lb", "ltz"}
_FLIP_STRIDE = 2  # every second word changes case at once, so that its predecessor does not
_MIN_EMPHASIZED_LENGTH = 4  # a shorter word in capitals is taken for an acronym
_MAX_TITLE_PARTICLE_LENGTH = 3  # "of", "the" and "and" stay in lower case in a title
_CACHE_SIZE = 1 << 16
_WORD = regex.compile(r"[\p{L}\p{M}]+(?:['’][\p{L}\p{M}]+)*")
_UPPER_CASE_RUN = regex.compile(rf"\p{{Lu}}{{{_MIN_EMPHASIZED_LENGTH}}}")
_UPPER_CASE_PHRASE = regex.compile(
    r"\b\p{Lu}[\p{Lu}\p{M}ß]++\b(?:[ ,\-\0]{1,3}[\p{Lu}\p{M}ß]++\b)*+"
)
_NON_CAPITAL_LETTER = regex.compile(r"[^\P{Ll}ß]|\p{Lo}")
_LOWER_CASE_WORD = regex.compile(rf"(?:^|\s)\p{{Ll}}{{{_MAX_TITLE_PARTICLE_LENGTH + 1}}}")
_FIRST_WORD = regex.compile(r"[^\w\ufffc]*+([\p{L}\p{M}]+)")
_GEORGIAN = regex.compile(r"\p{Georgian}+")
_GREEK_ACCENT = regex.compile(r"(?<=\p{Greek}\p{M}?)\u0301")


class Casing(Enum):
    """The letter case of a sentence."""

    UPPER = auto()
    TITLE = auto()  # every word has a capital
    HEADLINE = auto()  # every word has a capital, except short particles
    SENTENCE = auto()  # the first word has a capital
    LOWER = auto()  # the first word has none
    CASELESS = auto()  # the sentence starts with a number, `iPhone`, or a script without case


def _get_base_code(language: str) -> str:
    return language.replace("-", "_").partition("_")[0]


def _has_dotted_i(language: str) -> bool:
    return _get_base_code(language) in _DOTTED_I_LANGUAGES


def to_lower(text: str, language: str) -> str:
    """Returns `text` in lower case, by the rules of `language`."""
    if _has_dotted_i(language):
        text = text.replace("I", "ı")
    return text.replace("İ", "i").lower()


def to_upper(text: str, language: str) -> str:
    """Returns `text` in capitals, by the rules of `language`. Georgian stays in Mkhedruli."""
    if _has_dotted_i(language):
        text = text.replace("i", "İ")
    text = _GEORGIAN.sub(lambda match: match[0].lower(), text.upper())
    return unicodedata.normalize("NFC", _GREEK_ACCENT.sub("", unicodedata.normalize("NFD", text)))


def capitalize_word(word: str, language: str) -> str:
    """Returns `word` with an initial capital, unless it has a capital already, as `iPhone` does."""
    if not word.islower():
        return word
    if word[0] == "i" and _has_dotted_i(language):
        return f"İ{word[1:]}"
    return word[0].title() + word[1:]  # unlike `upper`, `title` leaves Georgian unchanged


def capitalize_sentence(text: str, language: str = "") -> str:
    """Capitalizes the first word of `text`, unless a number or a placeholder precedes it."""
    match = None if text[:1].isupper() else _FIRST_WORD.match(text)
    if not match:
        return text
    return text[: match.start(1)] + capitalize_word(match[1], language) + text[match.end() :]


def find_emphasis(original: str, truecased: str) -> list[list[TextRange]]:
    """Returns the runs of words in `truecased` that `original` has only in capitals."""
    if not _UPPER_CASE_RUN.search(original):
        return []
    words = set(WORD_UNIT.findall(original))
    emphasized = {word.casefold() for word in words if word.isupper()}
    emphasized -= {word.casefold() for word in words if not word.isupper()}
    return [
        [match.span() for match in run]
        for is_emphasized, run in groupby(
            WORD_UNIT.finditer(truecased),
            key=lambda match: match[0].casefold() in emphasized and match[0] not in words,
        )
        if is_emphasized
    ]


class Truecaser:
    """Converts between a sentence's casing and the ordinary case of a model's vocabulary."""

    def __init__(self, language: str, compute_costs: WordCosts) -> None:
        self._language = language
        self._compute_costs = compute_costs
        self._find_best_form = lru_cache(_CACHE_SIZE)(self._compute_best_form)

    def truecase(self, text: str) -> str:
        """Returns `text` with each word in its ordinary case. Words like `iPhone` are kept."""
        return _WORD.sub(lambda match: self._find_best_form(match[0])[0], text)

    def is_capitalized_entry(self, word: str) -> bool:
        """Returns whether `word` has a capital that its entry lacks, as first words do."""
        return word[0].isupper() and self._is_lower_entry(self.truecase(word))

    def normalize(self, sentence: str) -> tuple[str, Casing]:
        """Returns `sentence` in ordinary case, and the casing that it had."""
        if not _NON_CAPITAL_LETTER.search(sentence) and sum(map(str.isupper, sentence)) > 1:
            return capitalize_sentence(self.truecase(sentence), self._language), Casing.UPPER
        casing = self._get_initial_casing(sentence)
        if casing is not Casing.LOWER and not _LOWER_CASE_WORD.search(sentence):
            normalized = capitalize_sentence(self.truecase(sentence), self._language)
            words, forms = _WORD.findall(sentence), _WORD.findall(normalized)
            lowered_count = sum(
                word[0].isupper() and word[1:].islower() and self._is_lower_entry(form)
                for word, form in zip(words, forms, strict=True)
            )
            lower_count = sum(map(str.islower, words))
            if lowered_count > lower_count or (lowered_count > 1 and 2 * lower_count <= len(words)):
                return normalized, Casing.HEADLINE if lower_count else Casing.TITLE
        if _UPPER_CASE_RUN.search(sentence):
            sentence = _UPPER_CASE_PHRASE.sub(
                lambda match: self._remove_emphasis(match[0]), sentence
            )
            if casing is Casing.SENTENCE:
                sentence = capitalize_sentence(sentence, self._language)
        return sentence, casing

    def rescore(self, sentences: Sequence[str], score_words: WordScorer) -> list[str]:
        """Gives each later word of `sentences` the initial case that a language model prefers.

        A vocabulary alone cannot tell `Junge` from `junge`. All offsets stay as they are.
        """
        variants = [
            self._flip_initials(sentence, range(1 + phase, len(sentence), _FLIP_STRIDE))
            for phase in range(_FLIP_STRIDE)
            for sentence in sentences
        ]
        scores = score_words([*sentences, *variants]) if sentences else None
        if scores is None:
            return list(sentences)
        results = []
        for index, sentence in enumerate(sentences):
            original, *flipped = scores[index :: len(sentences)]
            improved = {
                word
                for word in range(1, len(original))
                if flipped[(word - 1) % _FLIP_STRIDE][word] > original[word]
            }
            results.append(self._flip_initials(sentence, improved))
        return results

    def restore(self, text: str, casing: Casing) -> str:
        """Returns `text`, which is in ordinary case, in `casing`."""
        if casing is Casing.UPPER:
            return to_upper(text, self._language)
        if casing is Casing.TITLE:
            return _WORD.sub(lambda match: capitalize_word(match[0], self._language), text)
        if casing in (Casing.SENTENCE, Casing.HEADLINE):
            return capitalize_sentence(text, self._language)
        match = _FIRST_WORD.match(text)
        if casing is Casing.LOWER and match and match[1].istitle():
            form, _ = self._find_best_form(match[1])
            if self._is_lower_entry(form):
                return text[: match.start(1)] + form + text[match.end() :]
        return text

    def _flip_initials(self, sentence: str, word_indices: Container[int]) -> str:
        characters = list(sentence)
        for index, match in enumerate(WORD_UNIT.finditer(sentence)):
            word = match[0]
            if index in word_indices:
                form = (
                    to_lower(word, self._language)
                    if word.istitle()
                    else capitalize_word(word, self._language)
                )
                if len(form) == len(word):
                    characters[match.start()] = form[0]
        return "".join(characters)

    def _get_initial_casing(self, sentence: str) -> Casing:
        if sentence[:1].isupper():
            return Casing.SENTENCE
        match = _FIRST_WORD.match(sentence)
        if match and match[1][0].isupper():
            return Casing.SENTENCE
        if match and match[1].islower() and not _GEORGIAN.match(match[1]):
            return Casing.LOWER
        return Casing.CASELESS

    def _is_lower_entry(self, form: str) -> bool:
        return form.islower() and self._find_best_form(form)[1] < MAX_ENTRY_COST

    def _remove_emphasis(self, phrase: str) -> str:
        """Truecases a `phrase` in capitals, unless all its words may be acronyms."""
        for word in _WORD.findall(phrase):
            if len(word) >= _MIN_EMPHASIZED_LENGTH:
                _, cost = self._find_best_form(word)
                if cost < MAX_ENTRY_COST <= self._compute_costs([word])[0]:
                    return self.truecase(phrase)
        return phrase

    def _compute_best_form(self, word: str) -> tuple[str, float]:
        """Returns the cheapest spelling of `word`, and its cost."""
        lower = to_lower(word, self._language)
        is_upper = word.replace("ß", "").isupper()
        if not is_upper and word[1:] != lower[1:]:
            return word, self._compute_costs([word])[0]
        spellings = [lower]
        if is_upper and "ss" in lower:  # capitals write ß as SS
            spellings += [lower.replace("ss", "ß", 1), "ß".join(lower.rsplit("ss", 1))]
        return min((self._select_case(spelling, word) for spelling in spellings), key=itemgetter(1))

    def _select_case(self, lower: str, original: str) -> tuple[str, float]:
        forms = lower, capitalize_word(lower, self._language), original
        costs = self._compute_costs(forms)
        # Among entries, lower case wins: the others may be frequent only as first words. Among
        # rare forms with equally many subwords, a capital wins if the word may be a name or noun.
        favors_capital = (
            original.istitle() or _get_base_code(self._language) in _NOUN_CAPITALIZING_LANGUAGES
        )

        def get_rank(index: int) -> tuple[float, ...]:
            cost = costs[index]
            if cost < MAX_ENTRY_COST:
                return 1, 0
            length = math.floor(cost) if math.isfinite(cost) else cost
            return length, 0 if favors_capital and index == 1 else cost

        index = min(range(len(forms)), key=get_rank)
        return forms[index], costs[index]
