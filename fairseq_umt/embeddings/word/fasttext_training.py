"""The call to fastText. It runs in a child process, so this module must not import PyTorch."""

import tempfile
from collections.abc import Sequence
from typing import NamedTuple

import fasttext
import numpy as np

from fairseq_umt.errors import InputError


class FastTextMatrices(NamedTuple):
    """The parameters of a skip-gram model, with a row for each requested word."""

    word_vectors: np.ndarray  # [vocab_size, dim], the mean of the word's and its n-grams' rows
    context_vectors: np.ndarray  # [vocab_size, dim], from the output matrix


def train_fasttext(corpus: str, vocabulary: Sequence[str], **options: float) -> FastTextMatrices:
    """Trains on `corpus`, which is lower-cased, with a sentence per line and spaces between words.

    `options` are those of `fasttext.train_unsupervised`. Each word of `vocabulary` must occur
    `minCount` times.
    """
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".txt") as file:
        file.write(_escape_reserved(corpus))
        file.flush()
        try:
            model = fasttext.train_unsupervised(file.name, label="__LABEL__", verbose=0, **options)
        except RuntimeError as error:
            raise InputError(f"fastText failed to train word vectors: {error}") from None
    words = [_escape_reserved(word) for word in vocabulary]
    return FastTextMatrices(
        np.stack([model.get_word_vector(word) for word in words]),
        model.get_output_matrix()[[model.get_word_id(word) for word in words]],
    )


def _escape_reserved(text: str) -> str:
    """fastText ends a line at `</s>` and a word at NUL. Capitals cannot collide with a word."""
    return text.replace("</s>", "</S>").replace("\0", "NUL")
