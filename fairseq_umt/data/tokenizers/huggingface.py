"""Unigram and WordPiece models of Hugging Face's `tokenizers`: XLM-R's and BERT's."""

import json
from collections.abc import Sequence
from typing import ClassVar

from tokenizers import Tokenizer

from fairseq_umt.data.symbols import MASK_SUBWORD, SPECIAL_SUBWORDS, UNK
from fairseq_umt.errors import InputError

# Splits a literal "<mask>" in the input, so that it is never encoded as the special symbol.
_SPLIT_SPECIAL_SYMBOLS = {
    "type": "Split",
    "pattern": {"Regex": "<(?=(s|/s|pad|unk|mask)>)"},
    "behavior": "MergedWithPrevious",
    "invert": False,
}


class HuggingFaceTokenizer:
    """Wraps a `tokenizer.json` whose ids follow `symbols`."""

    file_name: ClassVar[str] = "tokenizer.json"

    def __init__(self, serialized: bytes) -> None:
        self.serialized = serialized
        self._tokenizer = Tokenizer.from_buffer(serialized)
        ids = self._tokenizer.get_vocab()
        self.subwords: list[str] = sorted(ids, key=ids.__getitem__)
        self._continuation = getattr(self._tokenizer.model, "continuing_subword_prefix", None)

    @classmethod
    def from_subwords(
        cls, original: str | bytes, regular_subwords: Sequence[str]
    ) -> "HuggingFaceTokenizer":
        """Rebuilds the JSON `original` with `regular_subwords` between the special symbols."""
        spec = json.loads(original)
        model = spec["model"]
        subwords = [*SPECIAL_SUBWORDS, *regular_subwords, MASK_SUBWORD]
        if model["type"] == "Unigram":
            scores = dict(model["vocab"])
            steps = [*filter(None, [spec["pre_tokenizer"]]), _SPLIT_SPECIAL_SYMBOLS]
            spec["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": steps}
            model |= {
                "vocab": [[subword, scores.get(subword, 0.0)] for subword in subwords],
                "unk_id": UNK,
            }
        elif model["type"] == "WordPiece":
            model |= {
                "vocab": {subword: id_ for id_, subword in enumerate(subwords)},
                "unk_token": subwords[UNK],
            }
        else:
            raise InputError(
                f"{model['type']} tokenizers are not supported; use Unigram or WordPiece"
            )
        ids = {subword: id_ for id_, subword in enumerate(subwords)}
        spec["added_tokens"] = [
            token | {"id": ids[token["content"]]}
            for token in spec["added_tokens"]
            if not token["special"] and token["content"] in ids
        ]
        spec |= {"post_processor": None, "truncation": None, "padding": None}
        return cls(json.dumps(spec, ensure_ascii=False).encode())

    def restrict_to(self, regular_subwords: Sequence[str]) -> "HuggingFaceTokenizer":
        """Returns the same tokenizer with only `regular_subwords` and the special symbols."""
        return self.from_subwords(self.serialized, regular_subwords)

    def encode(self, lines: list[str]) -> list[list[int]]:
        """Returns the token ids of each of `lines`."""
        return [encoding.ids for encoding in self._tokenizer.encode_batch_fast(lines)]

    def decode(self, ids: list[int]) -> str:
        """Returns the text of the token `ids`."""
        return self._tokenizer.decode(ids)

    def is_word_start(self, subword: str) -> bool:
        """Whether `subword` starts a word."""
        return (
            not subword.startswith(self._continuation)
            if self._continuation
            else subword.startswith("▁")
        )
