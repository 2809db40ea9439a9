"""One language's text, as sentences of word ids and as phrase vectors."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch

from fairseq_umt.embeddings.word.cooccurrence import transliterate
from fairseq_umt.embeddings.word.spaces import WordVectors, split_phrase
from fairseq_umt.smt.induction import PhraseVectors
from fairseq_umt.smt.phrase_table import MAX_PHRASE_LENGTH
from fairseq_umt.smt.vocabulary import WordVocabulary
from fairseq_umt.text.entities import find_copy_through_words
from fairseq_umt.text.word_splitting import WordSplitter
from fairseq_umt.text.words import TokenizedText

_MAX_TUNING_SENTENCES = 300
_MAX_SENTENCE_LENGTH = 80


class MonolingualData:
    """A tokenized corpus and its vocabulary. The first lines are held out for tuning."""

    def __init__(self, shuffled_lines: Sequence[str], split: WordSplitter) -> None:
        self.text = TokenizedText(shuffled_lines, split)
        self.vocabulary = WordVocabulary.from_text(self.text, split)
        self._tuning_count = min(_MAX_TUNING_SENTENCES, len(shuffled_lines) // 10)

    @cached_property
    def _sentences(self) -> list[list[int]]:
        return [*map(self.vocabulary.to_ids, self.text.iter_lowercase_sentences())]

    def get_tuning_sentences(self) -> list[list[int]]:
        """Returns the held-out sentences, truncated."""
        return [ids[:_MAX_SENTENCE_LENGTH] for ids in self._sentences[: self._tuning_count]]

    def get_language_model_sentences(self) -> list[list[int]]:
        """Returns the sentences that are not held out."""
        return self._sentences[self._tuning_count :]

    def sample_sentences(self, count: int, seed: int) -> list[list[int]]:
        """Returns up to `count` random sentences within the length limit."""
        short = [ids for ids in self._sentences if len(ids) <= _MAX_SENTENCE_LENGTH]
        return [short[row] for row in np.random.default_rng(seed).permutation(len(short))[:count]]

    def restrict_vectors(self, space: WordVectors) -> WordVectors:
        """Returns the entries of `space` whose words are in the text, with their frequencies."""
        counts = self.text.counts
        rows = {
            word: row
            for word, row in space.index_lowercase_words().items()
            if len(parts := split_phrase(word)) <= MAX_PHRASE_LENGTH and all(map(counts.get, parts))
        }
        words = sorted(rows, key=lambda word: -counts[word])
        frequencies = torch.tensor([max(counts[word], 1) for word in words]) / counts.total()
        return WordVectors(words, space.vectors[[rows[word] for word in words]], frequencies.log())

    def build_phrase_vectors(
        self, space: WordVectors, other_language: "MonolingualData"
    ) -> PhraseVectors:
        """Converts `space` to word ids. Names and numerals are omitted, and so get copied."""
        copied_words = find_copy_through_words(self.text, other_language.text)
        rows = [
            row
            for row, entry in enumerate(space.words)
            if copied_words.isdisjoint(split_phrase(entry))
        ]
        phrases = (self.vocabulary.to_ids(split_phrase(space.words[row])) for row in rows)
        padded = [(ids + [-1] * MAX_PHRASE_LENGTH)[:MAX_PHRASE_LENGTH] for ids in phrases]
        return PhraseVectors(
            np.array(padded, np.int32),
            space.vectors[rows],
            [*map(transliterate, self.vocabulary.ids)],
        )
