"""A SentencePiece model whose token ids come from a separate list, as in Marian and fairseq."""

import base64
import json
from collections.abc import Sequence
from typing import ClassVar

import sentencepiece

from fairseq_umt.data.symbols import MASK_SUBWORD, SPECIAL_SUBWORDS, UNK


class RemappedSentencePieceTokenizer:
    """Segments with SentencePiece, and maps subwords that are not listed to UNK."""

    file_name: ClassVar[str] = "listed-pieces.json"

    def __init__(self, serialized: bytes) -> None:
        self.serialized = serialized
        spec = json.loads(serialized)
        self.subwords = [*SPECIAL_SUBWORDS, *spec["pieces"], MASK_SUBWORD]
        self._ids = {
            subword: id_ for id_, subword in enumerate(spec["pieces"], len(SPECIAL_SUBWORDS))
        }
        self.model = base64.b64decode(spec["model"])
        self._model = sentencepiece.SentencePieceProcessor(model_proto=self.model)

    @classmethod
    def from_subwords(
        cls, model: bytes, regular_subwords: Sequence[str]
    ) -> "RemappedSentencePieceTokenizer":
        """Builds a tokenizer with `regular_subwords`, in order, between the special symbols."""
        spec = {"model": base64.b64encode(model).decode(), "pieces": regular_subwords}
        return cls(json.dumps(spec, ensure_ascii=False).encode())

    def encode(self, lines: list[str]) -> list[list[int]]:
        """Returns the token ids of each of `lines`."""
        return [
            [self._ids.get(subword, UNK) for subword in subwords]
            for subwords in self._model.encode(lines, out_type=str)
        ]

    def decode(self, ids: list[int]) -> str:
        # The list may include target-side subwords, whose markers this model does not decode.
        """Returns the text of the token `ids`."""
        return self._model.decode_pieces([self.subwords[id_] for id_ in ids]).replace("▁", " ")

    def is_word_start(self, subword: str) -> bool:
        """Whether `subword` starts a word."""
        return subword.startswith("▁")
