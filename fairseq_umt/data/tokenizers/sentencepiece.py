"""The SentencePiece tokenizer that `prepare` learns."""

import io
import os
from collections.abc import Sequence
from itertools import chain
from typing import ClassVar

import sentencepiece

from fairseq_umt.data.symbols import BOS, EOS, MASK_SUBWORD, PAD, UNK
from fairseq_umt.errors import InputError

# Below this size the 256 byte tokens would leave too few ids for subwords.
_MIN_BYTE_FALLBACK_SIZE = 1000
_MIN_THREADED_WORDS = 1000  # for fewer, starting the threads takes longer than encoding


class SentencePieceTokenizer:
    """Wraps a SentencePiece model whose ids follow `symbols`, and appends the mask symbol."""

    file_name: ClassVar[str] = "sentencepiece.model"

    def __init__(self, serialized: bytes) -> None:
        self.serialized = serialized
        self._model = sentencepiece.SentencePieceProcessor(model_proto=serialized)
        self.subwords = [*self._model.id_to_piece(list(range(len(self._model)))), MASK_SUBWORD]

    @classmethod
    def train(
        cls, lines: Sequence[str], vocab_size: int, algorithm: str = "bpe"
    ) -> "SentencePieceTokenizer":
        """Trains a `bpe` or `unigram` model of at most `vocab_size`, special symbols included."""
        model = io.BytesIO()
        byte_fallback = vocab_size >= _MIN_BYTE_FALLBACK_SIZE
        try:
            sentencepiece.SentencePieceTrainer.train(
                sentence_iterator=iter(lines),
                model_writer=model,
                model_type=algorithm,
                vocab_size=vocab_size - 1,
                hard_vocab_limit=False,
                byte_fallback=byte_fallback,
                character_coverage=0.9999 if byte_fallback else 1.0,
                normalization_rule_name="identity",
                bos_id=BOS,
                pad_id=PAD,
                eos_id=EOS,
                unk_id=UNK,
                num_threads=os.cpu_count(),
                minloglevel=2,
            )
        except RuntimeError as error:
            cause = str(error).rpartition("] ")[2].split(". ")[0]
            alphabet_size = len(set().union(*lines))
            raise InputError(
                f"cannot learn a vocabulary of {vocab_size} subwords from text with "
                f"{alphabet_size} distinct characters; raise --vocab-size ({cause})"
            ) from None
        return cls(model.getvalue())

    def encode(self, lines: list[str]) -> list[list[int]]:
        """Returns the token ids of each of `lines`. Each distinct word is segmented only once."""
        sentences = [line.split(" ") for line in lines]
        words = list({*chain.from_iterable(sentences)})
        word_ids = self._model.encode(
            words, num_threads=1 if len(words) < _MIN_THREADED_WORDS else -1
        )
        get_word_ids = dict(zip(words, word_ids, strict=True)).__getitem__
        return [[*chain.from_iterable(map(get_word_ids, sentence))] for sentence in sentences]

    def decode(self, ids: list[int]) -> str:
        """Returns the text of the token `ids`."""
        return self._model.decode(ids)

    def is_word_start(self, subword: str) -> bool:
        """Whether `subword` starts a word."""
        return subword.startswith("▁")
