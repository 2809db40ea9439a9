"""XLM's tokenizer: Moses word splitting with English rules, then BPE."""

import json
import unicodedata
from collections.abc import Iterator, Sequence
from typing import ClassVar

from tokenizers.models import BPE

from fairseq_umt.data.symbols import MASK_SUBWORD, SPECIAL_SUBWORDS, UNK

WORD_END = "</w>"


class MosesBpeTokenizer:
    """Applies Moses tokenization, optional lowercasing, and the BPE `merges`."""

    file_name: ClassVar[str] = "moses-bpe.json"

    def __init__(self, serialized: bytes) -> None:
        import sacremoses  # slow to import, and seldom needed

        self.serialized = serialized
        spec = json.loads(serialized)
        self.subwords = [*SPECIAL_SUBWORDS, *spec["pieces"], MASK_SUBWORD]
        self.merges = [(left, right) for left, right in spec["merges"]]
        self.lowercase = spec["lowercase"]
        self._ids = {
            subword: id_ for id_, subword in enumerate(spec["pieces"], len(SPECIAL_SUBWORDS))
        }
        self._merge_parts = {left + right: (left, right) for left, right in reversed(self.merges)}
        all_subwords = {
            *self.subwords,
            *self._merge_parts,
            *(part for pair in self.merges for part in pair),
        }
        bpe_ids = {subword: index for index, subword in enumerate(all_subwords)}
        self._bpe = BPE(
            bpe_ids, self.merges, unk_token=self.subwords[UNK], end_of_word_suffix=WORD_END
        )
        self._normalizer = sacremoses.MosesPunctNormalizer(
            pre_replace_unicode_punct=True, post_remove_control_chars=True
        )
        self._word_tokenizer, self._detokenizer = (
            sacremoses.MosesTokenizer(),
            sacremoses.MosesDetokenizer(),
        )

    @classmethod
    def from_subwords(
        cls, regular_subwords: Sequence[str], merges: Sequence[tuple[str, str]], lowercase: bool
    ) -> "MosesBpeTokenizer":
        """Builds a tokenizer with `regular_subwords`, in order, between the special symbols."""
        spec = {"pieces": regular_subwords, "merges": merges, "lowercase": lowercase}
        return cls(json.dumps(spec, ensure_ascii=False).encode())

    def restrict_to(self, regular_subwords: Sequence[str]) -> "MosesBpeTokenizer":
        """Returns the same tokenizer with only `regular_subwords` and the special symbols."""
        return self.from_subwords(regular_subwords, self.merges, self.lowercase)

    def encode(self, lines: list[str]) -> list[list[int]]:
        """Returns the token ids of each of `lines`."""
        return [
            [
                id_
                for word in self._split_words(line)
                for token in self._bpe.tokenize(word)
                for id_ in self._encode_subword(token.value)
            ]
            for line in lines
        ]

    def decode(self, ids: list[int]) -> str:
        """Returns the text of the token `ids`."""
        words = "".join(self.subwords[id_] for id_ in ids).replace(WORD_END, " ").split()
        return self._detokenizer.detokenize(words, unescape=False)

    def is_word_start(self, subword: str) -> bool:
        """Always true: only word ends are marked, so each subword counts as a word, as in XLM."""
        return True

    def _split_words(self, line: str) -> list[str]:
        text = self._word_tokenizer.tokenize(
            self._normalizer.normalize(line), escape=False, return_str=True
        )
        if self.lowercase:  # such models were also trained without accents
            letters = unicodedata.normalize("NFD", text.lower())
            text = "".join(letter for letter in letters if unicodedata.category(letter) != "Mn")
        return text.split()

    def _encode_subword(self, subword: str) -> Iterator[int]:
        """Yields the ids of `subword`, undoing merges until its parts are in the vocabulary."""
        if subword in self._ids or subword not in self._merge_parts:
            yield self._ids.get(subword, UNK)
        else:
            for part in self._merge_parts[subword]:
                yield from self._encode_subword(part)
