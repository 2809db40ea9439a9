"""Converts between raw text and token ids."""

import hashlib
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

import numpy as np

from fairseq_umt.data.symbols import BOS, EOS, PAD, SPECIAL_SUBWORDS
from fairseq_umt.data.tokenizers import TOKENIZER_CLASSES, SubwordTokenizer
from fairseq_umt.errors import InputError, wrap_load_errors
from fairseq_umt.text.readers import (
    NO_BREAK_SPACES,
    normalize_text,
    read_lines,
    replace_no_break_spaces,
)

DICTIONARY_FILE = "dict.txt"


class Vocabulary:
    """A subword tokenizer with text normalization, and its files in a data directory."""

    def __init__(self, tokenizer: SubwordTokenizer) -> None:
        self.tokenizer = tokenizer
        self.subwords = tokenizer.subwords
        self.mask_id = len(self.subwords) - 1

    def __len__(self) -> int:
        return len(self.subwords)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Vocabulary) and self.subwords == other.subwords

    @cached_property
    def ids(self) -> dict[str, int]:
        """The token id of each subword."""
        return {subword: id_ for id_, subword in enumerate(self.subwords)}

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the subwords and their order."""
        return hashlib.sha256("\n".join(self.subwords).encode()).hexdigest()[:16]

    @cached_property
    def word_start_mask(self) -> np.ndarray:
        """A bool mask `[vocab_size]` of the tokens that start a word."""
        return np.array([self.tokenizer.is_word_start(subword) for subword in self.subwords])

    def encode(self, lines: Iterable[str]) -> list[list[int]]:
        """Returns the token ids of each of `lines`, without BOS or EOS."""
        return self.encode_normalized(map(normalize_text, lines))

    def encode_normalized(self, lines: Iterable[str]) -> list[list[int]]:
        """Like `encode`, for `lines` that `normalize_text` returned.

        A no-break space that occurs in no subword is encoded as an ordinary space.
        """
        spaces = self._unknown_spaces
        return self.tokenizer.encode([replace_no_break_spaces(line, spaces) for line in lines])

    @cached_property
    def _unknown_spaces(self) -> str:
        characters = "".join(self.subwords)
        return "".join(space for space in NO_BREAK_SPACES if space not in characters)

    def decode(self, ids: Iterable[int]) -> str:
        """Returns one line of text. It is normalized, since byte tokens can encode a line break."""
        skipped_ids = (BOS, PAD, EOS, self.mask_id)
        return normalize_text(self.tokenizer.decode([id_ for id_ in ids if id_ not in skipped_ids]))

    def save(self, directory: Path, counts: np.ndarray) -> None:
        """Writes the tokenizer, and a fairseq dictionary with `counts` `[vocab_size]`."""
        directory.mkdir(exist_ok=True)
        (directory / self.tokenizer.file_name).write_bytes(self.tokenizer.serialized)
        entries = list(zip(self.subwords, counts.tolist(), strict=False))[len(SPECIAL_SUBWORDS) :]
        text = "".join(f"{subword} {count}\n" for subword, count in entries)
        (directory / DICTIONARY_FILE).write_bytes(text.encode())

    @classmethod
    def load(cls, directory: Path) -> "Vocabulary":
        """Loads the tokenizer in `directory`, and checks that its dictionary matches."""
        name = next((name for name in TOKENIZER_CLASSES if (directory / name).is_file()), None)
        if name is None:
            raise InputError(
                f"{directory}: has no tokenizer file ({' or '.join(TOKENIZER_CLASSES)})"
            )
        with wrap_load_errors(directory / name):
            vocabulary = cls(TOKENIZER_CLASSES[name]((directory / name).read_bytes()))
        if [
            *SPECIAL_SUBWORDS,
            *read_dictionary(directory / DICTIONARY_FILE),
        ] != vocabulary.subwords:
            raise InputError(
                f"{directory / DICTIONARY_FILE}: does not list the subwords of {name}; "
                "run `fairseq-umt prepare` again"
            )
        return vocabulary


def read_dictionary(path: Path) -> list[str]:
    """Returns the subwords of a fairseq dictionary, which excludes the special symbols."""
    lines = (line.rstrip(" ").removesuffix(" #fairseq:overwrite") for line in read_lines(path))
    return [line.rpartition(" ")[0] for line in lines if line]
