"""Whole-word noise for denoising."""

from dataclasses import dataclass

import torch
from torch import Tensor

from fairseq_umt.data.symbols import EOS, PAD
from fairseq_umt.errors import InputError
from fairseq_umt.ops import native
from fairseq_umt.ops.random import Random

MAX_SORT_KEY = 2**31 - 1
_KEY_SCALE = 1024  # sort keys are fixed-point, so that all devices give the same order
_MAX_SEQ_LEN = 4096  # a row's sort keys must fit in a GPU's shared memory


@dataclass(frozen=True)
class SentenceBatch:
    """Padded sentences, and the table that marks word boundaries."""

    tokens: Tensor  # [batch_size, seq_len]
    ids: Tensor  # [batch_size] a row's random numbers depend only on its id and the seed
    languages: Tensor  # [batch_size]
    word_starts: Tensor  # [language_count, vocab_size]
    seed: Tensor  # [1]

    def __post_init__(self) -> None:
        native.check_tensor("tokens", self.tokens, torch.int64, None, None)
        native.check_tensor("ids", self.ids, torch.int64, len(self.tokens))
        native.check_tensor("languages", self.languages, torch.int64, len(self.tokens))
        native.check_tensor("word_starts", self.word_starts, torch.bool, None, None)
        native.check_tensor("seed", self.seed, torch.int64, 1)
        if self.tokens.shape[1] > _MAX_SEQ_LEN:
            raise ValueError(f"seq_len must be at most {_MAX_SEQ_LEN}, not {self.tokens.shape[1]}")

    @property
    def mask_id(self) -> int:
        """The id of the mask token, which is the last in the vocabulary."""
        return self.word_starts.shape[1] - 1

    def get_kernel_parameters(self) -> dict[str, Tensor | int]:
        """Returns the fields of the kernels' `SentenceBatch` struct."""
        return {
            "tokens": self.tokens,
            "ids": self.ids,
            "languages": self.languages,
            "word_starts": self.word_starts,
            "seed": self.seed,
            "seq_len": self.tokens.shape[1],
            "language_count": self.word_starts.shape[0],
            "vocab_size": self.word_starts.shape[1],
        }

    def compute_word_indices(self) -> Tensor:
        """Returns each token's word index `[batch_size, seq_len]`, or -1 for a delimiter."""
        is_text = self.tokens > EOS
        follows_text = torch.nn.functional.pad(is_text[:, :-1], (1, 0))
        is_word_start = is_text & (
            ~follows_text | self.word_starts[self.languages[:, None], self.tokens]
        )
        return torch.where(is_text, is_word_start.cumsum(1) - 1, -1)


@dataclass(frozen=True)
class NoiseConfig:
    """The shuffle window in words, and the probabilities of dropping and masking a word."""

    shuffle_window: float = 3.0  # a word moves by fewer than this many positions
    drop_probability: float = 0.1
    blank_probability: float = 0.1

    def __post_init__(self) -> None:
        if not (
            0 <= self.shuffle_window <= _MAX_SEQ_LEN
            and 0 <= self.drop_probability <= 1
            and 0 <= self.blank_probability <= 1
        ):
            raise InputError(
                f"{self}: shuffle must be in [0, {_MAX_SEQ_LEN}], drop and blank in [0, 1]"
            )

    @property
    def scaled_shuffle_window(self) -> int:
        """The shuffle window in fixed-point units."""
        return round(self.shuffle_window * _KEY_SCALE)


def add_noise(sentences: SentenceBatch, noise: NoiseConfig) -> Tensor:
    """Shuffles, drops and masks words, keeping at least one word of each sentence.

    Returns tokens `[batch_size, seq_len]`.
    """
    if not native.can_launch(sentences.tokens.device, "noise"):
        return _run_reference(sentences, noise)
    noisy = torch.empty_like(sentences.tokens)
    native.launch(
        "noise",
        len(noisy),
        **sentences.get_kernel_parameters(),
        noisy=noisy,
        shuffle_window=noise.scaled_shuffle_window,
        drop_probability=noise.drop_probability,
        blank_probability=noise.blank_probability,
    )
    return noisy


def _run_reference(sentences: SentenceBatch, noise: NoiseConfig) -> Tensor:
    word_indices = sentences.compute_word_indices()
    random = Random.from_ids(sentences.seed, sentences.ids)
    shuffle_random, drop_random, blank_random, fallback_random = (
        random.fold_in(stream) for stream in range(4)
    )

    is_kept = (word_indices >= 0) & (drop_random.uniform(word_indices) >= noise.drop_probability)
    is_fallback = (word_indices >= 0) & (
        word_indices == fallback_random.randint(0, word_indices.amax(1, keepdim=True) + 1)
    )
    is_kept = torch.where(is_kept.any(1, keepdim=True), is_kept, is_fallback)
    keys = torch.where(
        is_kept,
        word_indices * _KEY_SCALE
        + shuffle_random.randint(word_indices, noise.scaled_shuffle_window),
        MAX_SORT_KEY,
    )
    tokens = torch.where(
        blank_random.uniform(word_indices) < noise.blank_probability,
        sentences.mask_id,
        sentences.tokens,
    )
    return truncate_and_append_eos(tokens.gather(1, keys.argsort(stable=True)), is_kept.sum(1))


def truncate_and_append_eos(tokens: Tensor, lengths: Tensor) -> Tensor:
    """Truncates `tokens` `[batch_size, seq_len]` to `lengths`, then appends EOS and padding."""
    offsets = torch.arange(tokens.shape[1], device=tokens.device) - lengths[:, None]
    return torch.where(offsets < 0, tokens, torch.where(offsets == 0, EOS, PAD))
