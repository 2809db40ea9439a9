"""Subword tokenizers. Each assigns the special token ids defined in `symbols`."""

from typing import ClassVar, Protocol

from fairseq_umt.data.tokenizers.dictionary import DictionaryTokenizer
from fairseq_umt.data.tokenizers.huggingface import HuggingFaceTokenizer
from fairseq_umt.data.tokenizers.moses_bpe import MosesBpeTokenizer
from fairseq_umt.data.tokenizers.remapped_sentencepiece import RemappedSentencePieceTokenizer
from fairseq_umt.data.tokenizers.sentencepiece import SentencePieceTokenizer


class SubwordTokenizer(Protocol):
    """A tokenizer that is stored as the bytes `serialized`, in a file named `file_name`."""

    file_name: ClassVar[str]
    serialized: bytes
    subwords: list[str]

    def __init__(self, serialized: bytes) -> None: ...

    def encode(self, lines: list[str]) -> list[list[int]]:
        """Returns the token ids of each of the normalized `lines`, without BOS or EOS."""

    def decode(self, ids: list[int]) -> str:
        """Returns the text of the token `ids`."""

    def is_word_start(self, subword: str) -> bool:
        """Whether `subword` starts a word."""


TOKENIZER_CLASSES: dict[str, type[SubwordTokenizer]] = {
    SentencePieceTokenizer.file_name: SentencePieceTokenizer,
    HuggingFaceTokenizer.file_name: HuggingFaceTokenizer,
    MosesBpeTokenizer.file_name: MosesBpeTokenizer,
    RemappedSentencePieceTokenizer.file_name: RemappedSentencePieceTokenizer,
    DictionaryTokenizer.file_name: DictionaryTokenizer,
}
