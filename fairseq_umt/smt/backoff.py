"""Replaces source words that have no translation by other inflected forms or by compound parts."""

from collections.abc import Sequence

import numpy as np

from fairseq_umt.smt.vocabulary import WordVocabulary
from fairseq_umt.text.entities import WORD
from fairseq_umt.text.words import normalize_form

_MIN_STEM_LENGTH = 4
_MAX_SUFFIX_LENGTH = 3
_MAX_WORD_LENGTH = 50
_MAX_NAME_LENGTH = 7  # where capitals are ambiguous, a longer unknown word is taken for a noun


class WordBackoff:
    """The back-off of one translation direction."""

    def __init__(
        self, source: WordVocabulary, target: WordVocabulary, translatable_ids: np.ndarray
    ) -> None:
        """`translatable_ids` has the source words with a phrase table entry, in ascending order."""
        self._source, self._target = source, target
        self._ids = {
            normalize_form(source.forms[index]): index for index in translatable_ids.tolist()
        }
        self._ids_by_stem: dict[str, int] = {}
        for word, index in self._ids.items():
            for stem in _list_stems(word):
                self._ids_by_stem.setdefault(stem, index)

    def replace_forms(self, forms: Sequence[str]) -> list[str]:
        """Returns the surface `forms` of a sentence with replacements. Names are not replaced."""
        results = []
        for position, form in enumerate(forms):
            word, ids = normalize_form(form), []
            if word not in self._ids and not self._should_copy(form, position):
                ids = self._find_inflected_form(word) or self._split_compound(word)
            results += [self._source.forms[index] for index in ids] or [form]
        return results

    def _should_copy(self, form: str, position: int) -> bool:
        word = normalize_form(form)
        if word in self._target.ids or len(word) > _MAX_WORD_LENGTH or not WORD.fullmatch(word):
            return True
        may_be_common_noun = position == 0 or self._source.capitalizes_nouns
        return form != form.lower() and not (may_be_common_noun and len(word) > _MAX_NAME_LENGTH)

    def _find_inflected_form(self, word: str) -> list[int]:
        """Returns the most frequent word that shares the longest stem with `word`, if any."""
        return [self._ids_by_stem[stem] for stem in _list_stems(word) if stem in self._ids_by_stem][
            :1
        ]

    def _split_compound(self, word: str) -> list[int]:
        """Returns the two parts with the lowest product of frequency ranks, if any."""
        splits = [
            [self._ids[modifier], self._ids[word[offset:]]]
            for offset in range(_MIN_STEM_LENGTH, len(word) - _MIN_STEM_LENGTH + 1)
            if word[offset:] in self._ids
            for modifier in _list_stems(word[:offset])  # without any linking morpheme
            if modifier in self._ids
        ]
        return min(splits, key=lambda ids: ids[0] * ids[1], default=[])


def _list_stems(word: str) -> list[str]:
    """Returns `word` without each possible suffix, longest stem first."""
    min_length = max(len(word) - _MAX_SUFFIX_LENGTH, _MIN_STEM_LENGTH)
    return [word[:length] for length in range(len(word), min_length - 1, -1)]
