"""A seeded grammar that samples semantic frames and realizes them in two artificial languages.

The languages share no word. Avo puts the verb second, adjectives first and prepositions before the
noun, and marks the plural with a particle. Ulmi puts the verb after its object, adjectives and
postpositions after the noun, and inflects: nouns for number, verbs for tense.
"""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

LANGUAGES = ("avo", "ulmi")

_WORD_COUNTS = {
    "noun": 90,
    "verb": 40,
    "adjective": 36,
    "adposition": 6,
    "determiner": 3,
    "particle": 2,
}


@dataclass(frozen=True)
class NounPhrase:
    """Each word is an index into the lexicon's list for its part of speech."""

    noun: int
    determiner: int
    adjective: int | None
    is_plural: bool


@dataclass(frozen=True)
class Frame:
    """The meaning of one sentence."""

    subject: NounPhrase
    verb: int
    object: NounPhrase
    location: tuple[int, NounPhrase] | None  # an adposition and its complement
    is_past: bool


class Grammar:
    """Words differ in frequency and in their collocations, as those of real languages do.

    `lexicons[language][part_of_speech]` lists words; those at the same index are translations.
    """

    def __init__(self, seed: int) -> None:
        self._random = random.Random(seed)
        self.lexicons = {
            "avo": self._generate_lexicon("ptkvsn", "aeo"),
            "ulmi": self._generate_lexicon("lmrdgz", "iuy"),
        }
        nouns, verbs = range(_WORD_COUNTS["noun"]), range(_WORD_COUNTS["verb"])
        self._subjects, self._objects, self._locations = (
            [self._sample_words("noun", 5) for _ in verbs] for _ in range(3)
        )
        self._adjectives = [self._sample_words("adjective", 3) for _ in nouns]
        self._adpositions = [self._sample_words("adposition", 2) for _ in nouns]

    def sample_frames(self, count: int) -> list[Frame]:
        """Returns `count` distinct frames."""
        frames: dict[Frame, None] = {}
        while len(frames) < count:
            frames[self._sample_frame()] = None
        return list(frames)

    def realize_frame(self, frame: Frame, language: str) -> str:
        """Returns the sentence that expresses `frame` in `language`."""
        words = self._realize_avo(frame) if language == "avo" else self._realize_ulmi(frame)
        return " ".join(words).capitalize() + "."

    def _realize_avo(self, frame: Frame) -> Iterator[str]:
        lexicon = self.lexicons["avo"]

        def realize_phrase(phrase: NounPhrase) -> Iterator[str]:
            yield lexicon["determiner"][phrase.determiner]
            if phrase.is_plural:
                yield lexicon["particle"][0]
            if phrase.adjective is not None:
                yield lexicon["adjective"][phrase.adjective]
            yield lexicon["noun"][phrase.noun]

        yield from realize_phrase(frame.subject)
        if frame.is_past:
            yield lexicon["particle"][1]
        yield lexicon["verb"][frame.verb]
        yield from realize_phrase(frame.object)
        if frame.location:
            yield lexicon["adposition"][frame.location[0]]
            yield from realize_phrase(frame.location[1])

    def _realize_ulmi(self, frame: Frame) -> Iterator[str]:
        lexicon = self.lexicons["ulmi"]

        def realize_phrase(phrase: NounPhrase) -> Iterator[str]:
            yield lexicon["determiner"][phrase.determiner]
            yield lexicon["noun"][phrase.noun] + ("sh" if phrase.is_plural else "")
            if phrase.adjective is not None:
                yield lexicon["adjective"][phrase.adjective]

        yield from realize_phrase(frame.subject)
        yield from realize_phrase(frame.object)
        yield lexicon["verb"][frame.verb] + ("ch" if frame.is_past else "")
        if frame.location:
            yield from realize_phrase(frame.location[1])
            yield lexicon["adposition"][frame.location[0]]

    def _sample_frame(self) -> Frame:
        verb = self._sample_zipf(range(_WORD_COUNTS["verb"]))
        location = None
        if self._random.random() < 0.6:
            complement = self._sample_phrase(self._locations[verb])
            location = self._sample_zipf(self._adpositions[complement.noun]), complement
        is_past = self._random.random() < 0.2
        subject = self._sample_phrase(self._subjects[verb])
        return Frame(subject, verb, self._sample_phrase(self._objects[verb]), location, is_past)

    def _sample_phrase(self, nouns: list[int]) -> NounPhrase:
        noun, adjective = self._sample_zipf(nouns), None
        if self._random.random() < 0.5:
            adjective = self._sample_zipf(self._adjectives[noun])
        determiner = (noun + (self._random.random() < 0.2)) % _WORD_COUNTS["determiner"]
        return NounPhrase(noun, determiner, adjective, self._random.random() < 0.15)

    def _sample_zipf(self, choices: Sequence[int]) -> int:
        return self._random.choices(choices, [1 / (rank + 3) for rank in range(len(choices))])[0]

    def _sample_words(self, part_of_speech: str, count: int) -> list[int]:
        return self._random.sample(range(_WORD_COUNTS[part_of_speech]), count)

    def _generate_lexicon(self, consonants: str, vowels: str) -> dict[str, list[str]]:
        syllables = [consonant + vowel for consonant in consonants for vowel in vowels]
        used_words: set[str] = set()

        def generate_words(syllable_count: int) -> Iterator[str]:
            while True:
                word = "".join(self._random.choices(syllables, k=syllable_count))
                if word not in used_words:
                    used_words.add(word)
                    yield word

        return {
            part_of_speech: list(islice(generate_words(1 if count < 10 else 2), count))
            for part_of_speech, count in _WORD_COUNTS.items()
        }
