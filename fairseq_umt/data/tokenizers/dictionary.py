"""A tokenizer for a fairseq dictionary whose subword model is unavailable."""

import json
from collections.abc import Sequence
from typing import ClassVar

from tokenizers.models import Unigram

from fairseq_umt.data.symbols import MASK_SUBWORD, SPECIAL_SUBWORDS, UNK

_WORD_START, _CONTINUATION = "▁", "@@"  # the markers of SentencePiece and subword-nmt


class DictionaryTokenizer:
    """Keeps the subwords of a pre-tokenized line, and splits other lines into the fewest."""

    file_name: ClassVar[str] = "bare-dictionary.json"

    def __init__(self, serialized: bytes) -> None:
        self.serialized = serialized
        regular_subwords = json.loads(serialized)
        self.subwords = [*SPECIAL_SUBWORDS, *regular_subwords, MASK_SUBWORD]
        self._ids = {
            subword: id_ for id_, subword in enumerate(regular_subwords, len(SPECIAL_SUBWORDS))
        }
        self._marks_word_starts = any(
            subword.startswith(_WORD_START) for subword in regular_subwords
        )
        self._surface_strings = [*map(self._to_surface_string, self.subwords)]
        # No text matches a special symbol, and ties go to the more frequent subwords.
        scores = [
            (self._surface_strings[id_] if subword in self._ids else f"\n{id_}", -1 - 1e-7 * id_)
            for id_, subword in enumerate(self.subwords)
        ]
        self._model = Unigram(scores, UNK, False)

    @classmethod
    def from_subwords(cls, regular_subwords: Sequence[str]) -> "DictionaryTokenizer":
        """Builds a tokenizer with `regular_subwords`, in order, between the special symbols."""
        return cls(json.dumps(regular_subwords, ensure_ascii=False).encode())

    def encode(self, lines: list[str]) -> list[list[int]]:
        """Returns the token ids of each of `lines`."""
        return [*map(self._encode_line, lines)]

    def decode(self, ids: list[int]) -> str:
        """Returns the text of the token `ids`."""
        return "".join(self._surface_strings[id_] for id_ in ids).strip()

    def is_word_start(self, subword: str) -> bool:
        """Whether `subword` starts a word. Always true if only continuations are marked."""
        return subword.startswith(_WORD_START) or not self._marks_word_starts

    def is_pretokenized(self, line: str) -> bool:
        """Whether `line` already consists of subwords, with this dictionary's marker."""
        return (_WORD_START if self._marks_word_starts else f"{_CONTINUATION} ") in line

    def _to_surface_string(self, subword: str) -> str:
        if self._marks_word_starts:
            return subword.replace(_WORD_START, " ")
        return (
            subword.removesuffix(_CONTINUATION)
            if subword.endswith(_CONTINUATION)
            else f"{subword} "
        )

    def _encode_line(self, line: str) -> list[int]:
        if self.is_pretokenized(line):
            return [self._ids.get(subword, UNK) for subword in line.split()]
        words = (f" {word}" if self._marks_word_starts else f"{word} " for word in line.split())
        return [token.id for word in words for token in self._model.tokenize(word)]
