"""Converts one language's words to ids, and ids to text."""

import base64
import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from fairseq_umt.errors import wrap_load_errors
from fairseq_umt.text.ngrams import MARKERS, UNKNOWN
from fairseq_umt.text.readers import normalize_text
from fairseq_umt.text.word_splitting import SubwordSplitter, WordSplitter, split_at_spaces
from fairseq_umt.text.words import TokenizedText, detokenize, normalize_form

_FREQUENT_WORD_COUNT = 3000


@dataclass
class WordVocabulary:
    """The words of one language, and the function that splits its lines."""

    forms: list[str]  # each word's most frequent surface form, by frequency after the markers
    capitalizes_sentences: bool
    split: WordSplitter

    @classmethod
    def from_text(cls, text: TokenizedText, split: WordSplitter) -> "WordVocabulary":
        """Builds the vocabulary of all words of `text`, which was tokenized with `split`."""
        forms = [
            text.most_frequent_form[word]
            for word, _ in text.counts.most_common()
            if word not in MARKERS
        ]
        return cls([*MARKERS, *forms], text.capitalizes_sentences, split)

    @cached_property
    def ids(self) -> dict[str, int]:
        """The id of each lowercased word."""
        return {normalize_form(form): index for index, form in enumerate(self.forms)}

    @cached_property
    def capitalizes_nouns(self) -> bool:
        """Whether more frequent words are capitalized than names could account for."""
        frequent_forms = self.forms[:_FREQUENT_WORD_COUNT]
        return sum(form != form.lower() for form in frequent_forms) > 0.4 * len(frequent_forms)

    def has_form(self, form: str) -> bool:
        """Returns whether `form` is the most frequent surface form of a word."""
        return self.forms[self.to_ids([normalize_form(form)])[0]].strip() == form

    def to_ids(self, words: Sequence[str]) -> list[int]:
        """Returns the ids of lowercased `words`, with UNKNOWN for those not listed."""
        return [self.ids.get(word, UNKNOWN) for word in words]

    def map_identical_words(self, target: "WordVocabulary") -> np.ndarray:
        """Returns the id in `target` of each word `[vocab_size]`, or UNKNOWN."""
        return np.array(target.to_ids([*self.ids]))

    def detokenize(
        self, words: Sequence[int], source_forms: Sequence[str], language: str = ""
    ) -> str:
        """Returns the text of the ids `words`, in which -1 - i is `source_forms[i]`."""
        forms = (self.forms[word] if word >= 0 else source_forms[-1 - word] for word in words)
        return normalize_text(detokenize(forms, self.capitalizes_sentences, language))

    def save(self, path: Path) -> None:
        """Writes the vocabulary as JSON."""
        subword_model = self.split.model if isinstance(self.split, SubwordSplitter) else b""
        stored = {
            "forms": self.forms,
            "capitalises": self.capitalizes_sentences,
            "pieces": base64.b64encode(subword_model).decode(),
        }
        path.write_text(json.dumps(stored))

    @classmethod
    def load(cls, path: Path) -> "WordVocabulary":
        """Reads a vocabulary that `save` wrote."""
        with wrap_load_errors(path):
            stored = json.loads(path.read_bytes())
            subword_model = base64.b64decode(stored["pieces"])
            split = SubwordSplitter(subword_model) if subword_model else split_at_spaces
            return cls(stored["forms"], stored["capitalises"], split)
