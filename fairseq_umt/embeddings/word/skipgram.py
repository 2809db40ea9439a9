"""Skip-gram vectors of words and of frequent phrases."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import batched

import numpy as np
import torch

from fairseq_umt.embeddings.word.fasttext_training import FastTextMatrices, train_fasttext
from fairseq_umt.embeddings.word.phrase_vectors import find_phrases, fit_phrase_vectors
from fairseq_umt.embeddings.word.spaces import PHRASE_SEPARATOR, WordVectors
from fairseq_umt.errors import InputError
from fairseq_umt.storage.subprocesses import run_in_subprocesses
from fairseq_umt.text.ngrams import FlatText
from fairseq_umt.text.words import TokenizedText

MIN_COUNT = 3
_TRAINING_TOKENS = 8_000_000  # the default number of epochs approximates this total
_MIN_EPOCHS, _MAX_EPOCHS = 2, 25
_LARGE_TEXT_TOKENS = 4_000_000
_LEARNING_RATE = 0.05
_MAX_BUCKETS = 2_000_000


@dataclass(frozen=True)
class SkipgramConfig:
    """The hyperparameters of fastText's skip-gram model."""

    dimensions: int | None = None  # None, here and for `epochs`, selects by the text's size
    epochs: int | None = None
    min_count: int = MIN_COUNT
    window: int = 5
    negatives: int = 5
    subsampling: float = 1e-3
    phrases: int = 0  # maximum number of bigrams; half as many trigrams are added
    min_ngram: int = 4  # in characters, including the word boundary markers
    max_ngram: int = 5  # 0 disables character n-grams

    def __post_init__(self) -> None:
        if self.max_ngram and not 1 <= self.min_ngram <= self.max_ngram:
            raise InputError(
                f"--min-ngram ({self.min_ngram}) must be in the range "
                f"1 to --max-ngram ({self.max_ngram})"
            )


def train_vectors(
    texts: Sequence[TokenizedText], config: SkipgramConfig = SkipgramConfig()
) -> list[WordVectors]:
    """Trains vectors of one dimension for each text, concurrently. Phrases follow the words."""
    # Few dimensions keep the spaces of small texts similar enough to be mapped.
    is_large = min(text.counts.total() for text in texts) > _LARGE_TEXT_TOKENS
    dim = config.dimensions or (128 if is_large else 64)
    core_count = torch.get_num_threads()
    spaces = []
    for batch in batched(texts, core_count):
        # The thread counts sum to core_count and differ by at most one.
        models = run_in_subprocesses(
            _build_training_call(text, config, dim, (core_count + index) // len(batch))
            for index, text in enumerate(batch)
        )
        spaces += [
            _build_space(text, model, config) for text, model in zip(batch, models, strict=True)
        ]
    return spaces


def _select_vocabulary(text: TokenizedText, min_count: int) -> list[str]:
    vocabulary = [word for word, count in text.counts.most_common() if count >= min_count]
    if len(vocabulary) < 2:
        raise InputError(f"the text has too few words that occur {min_count} times")
    return vocabulary


def _build_training_call(
    text: TokenizedText, config: SkipgramConfig, dim: int, thread_count: int
) -> Callable[[], FastTextMatrices]:
    vocabulary = _select_vocabulary(text, config.min_count)
    default_epochs = round(_TRAINING_TOKENS / text.counts.total())
    ngram_lengths = range(config.min_ngram, config.max_ngram + 1)
    # A word has about one n-gram of each length per character.
    ngram_count = sum(map(len, vocabulary)) * len(ngram_lengths)
    return partial(
        train_fasttext,
        "".join(" ".join(words) + "\n" for words in text.iter_lowercase_sentences()),
        vocabulary,
        dim=dim,
        epoch=config.epochs or min(max(default_epochs, _MIN_EPOCHS), _MAX_EPOCHS),
        lr=_LEARNING_RATE,
        minCount=config.min_count,
        ws=config.window,
        neg=config.negatives,
        t=config.subsampling,
        minn=config.min_ngram,
        maxn=config.max_ngram,
        bucket=min(4 * ngram_count, _MAX_BUCKETS),
        thread=thread_count,
    )


def _build_space(
    text: TokenizedText, model: FastTextMatrices, config: SkipgramConfig
) -> WordVectors:
    vocabulary = _select_vocabulary(text, config.min_count)
    entries = [*vocabulary]
    counts = [text.counts[word] for word in vocabulary]
    vectors = [torch.from_numpy(model.word_vectors)]
    if config.phrases:
        ids, unknown_id = {word: index for index, word in enumerate(vocabulary)}, len(vocabulary)
        corpus = FlatText.from_sentences(
            [
                [ids.get(word, unknown_id) for word in line]
                for line in text.iter_lowercase_sentences()
            ]
        )
        is_allowed = np.array([*(PHRASE_SEPARATOR not in word for word in vocabulary), False])
        for phrases in find_phrases(corpus, is_allowed, config.phrases):
            entries += [
                PHRASE_SEPARATOR.join(vocabulary[i] for i in row) for row in phrases.word_ids
            ]
            counts += phrases.counts.tolist()
            vectors.append(
                fit_phrase_vectors(
                    phrases,
                    corpus,
                    torch.from_numpy(model.context_vectors),
                    window=config.window,
                    negatives=config.negatives,
                    subsampling=config.subsampling,
                )
            )
    log_frequencies = (torch.tensor(counts) / text.counts.total()).log()
    return WordVectors(entries, torch.cat(vectors), log_frequencies)
