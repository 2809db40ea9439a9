"""The user's settings for `run`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fairseq_umt.data.prepare import RawText
from fairseq_umt.embeddings.word.dictionary import read_word_pairs
from fairseq_umt.errors import InputError
from fairseq_umt.pipelines.runner import hash_file, hash_texts


@dataclass(frozen=True)
class RunConfig:
    """The flags of `run`. A field that is None is chosen automatically or is switched off."""

    texts: Sequence[RawText]
    dictionary: Path | None = None
    minutes: float | None = None
    epochs: float = 20  # sets the duration if `minutes` is None
    vocab_size: int | None = None
    arch: str | None = None
    pretrain: bool = False
    word_by_word: bool = True
    smt: bool | None = None
    mined_fraction: float | None = None  # of the smaller corpus
    seed: int = 1
    cpu: bool = False
    precision: str = "auto"

    @property
    def monolingual_language_count(self) -> int:
        """The number of languages that have monolingual training text."""
        training_texts = (text for text in self.texts if text.split == "train")
        return len({text.corpus_key for text in training_texts if len(text.files) == 1})

    @property
    def has_parallel_text(self) -> bool:
        """Whether there are real translations to train on."""
        return any(text.split == "train" and len(text.files) == 2 for text in self.texts)

    def validate(self) -> None:
        """Raises `InputError` for settings that would otherwise fail in a later stage."""
        languages = {name for text in self.texts if text.split == "train" for name in text.files}
        if len(languages) < 2:
            raise InputError(
                f"run needs text in two languages or more, not {len(languages)}; "
                "give, for example, --mono en=FILE --mono de=FILE"
            )
        language_count = self.monolingual_language_count
        if not language_count and not any(text.split == "valid" for text in self.texts):
            raise InputError("with no --mono text, give --valid pairs to select the checkpoint")
        for flag, value in (("--smt", self.smt), ("--dictionary", self.dictionary)):
            if value and language_count != 2:
                raise InputError(f"{flag} needs --mono in two languages, not {language_count}")
            if value and not self.word_by_word:
                raise InputError(f"{flag} cannot be combined with --no-word-by-word")
        if self.mined_fraction and language_count < 2:
            raise InputError(f"--mine needs --mono in two languages or more, not {language_count}")
        if self.mined_fraction and self.mined_fraction > 1:
            raise InputError(f"--mine must be at most 1, not {self.mined_fraction:g}")
        if self.dictionary:
            read_word_pairs(self.dictionary)

    def build_identity(self) -> dict[str, object]:
        """Returns the settings that must not change on resuming, under their stored keys."""
        return {
            **hash_texts(self.texts),
            "--dictionary": self.dictionary and hash_file(self.dictionary),
            "--vocab-size": self.vocab_size,
            "--arch": self.arch,
            "--pretrain": self.pretrain,
            "--no-word-by-word": not self.word_by_word,
            "--smt": self.smt,
            "--mine": self.mined_fraction,
            "--seed": self.seed,
        }
