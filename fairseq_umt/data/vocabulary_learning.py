"""Learns a vocabulary from a balanced sample of the languages."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fairseq_umt.data.cleaning import FilteredText
from fairseq_umt.data.dataset import CorpusKey
from fairseq_umt.data.tokenizers import SentencePieceTokenizer
from fairseq_umt.data.vocabulary import Vocabulary
from fairseq_umt.errors import InputError

DEFAULT_MAX_VOCAB_SIZE = 60_000
_VOCAB_SIZE_LIMIT = 1_000_000
_MIN_SAMPLE_LINES, _MAX_SAMPLE_LINES = 20_000, 200_000
# With more repeats, every word of a tiny corpus would become a subword.
_MAX_REPEATS = 5


def sample_languages(texts: Mapping[CorpusKey, FilteredText]) -> dict[str, list[str]]:
    """Samples as many lines of each language as the smallest has, within fixed bounds."""
    sizes: Counter[str] = Counter()
    for key, text in texts.items():
        sizes.update(dict.fromkeys(key.languages, len(text)))
    quota = min(max(min(sizes.values()), _MIN_SAMPLE_LINES), _MAX_SAMPLE_LINES)
    generator = np.random.default_rng(0)
    samples: dict[str, list[str]] = {language: [] for language in sorted(sizes)}
    for key, text in texts.items():
        for side, language in enumerate(key.languages):
            line_count = math.ceil(quota * len(text) / sizes[language])
            samples[language] += [row[side] for row in text.sample(line_count, generator)]
    return samples


@dataclass(frozen=True)
class VocabularyConfig:
    """How to learn a vocabulary. `size` defaults to a multiple of the root of the text size."""

    size: int | None = None
    algorithm: str = "bpe"
    max_size: int = DEFAULT_MAX_VOCAB_SIZE
    size_per_sqrt_byte: float = 1.2

    def __post_init__(self) -> None:
        if (self.size or 0) > _VOCAB_SIZE_LIMIT:
            raise InputError(
                f"--vocab-size must be at most {_VOCAB_SIZE_LIMIT:,}, got {self.size:,}"
            )

    def learn(self, samples: Mapping[str, list[str]], text_bytes: int) -> Vocabulary:
        """Trains on each language's `samples`. `text_bytes` is the size of the whole corpus."""
        max_line_count = max(map(len, samples.values()))
        lines = [
            line for sample in samples.values() for line in (sample * _MAX_REPEATS)[:max_line_count]
        ]
        size = self.size
        if size is None:
            alphabet_size = len(set().union(*lines))
            scaled_size = self.size_per_sqrt_byte * math.sqrt(text_bytes)
            merge_count = min(max(scaled_size, 1000), self.max_size)
            size = 64 * math.ceil((merge_count + alphabet_size) / 64)  # aligned for tensor cores
        return Vocabulary(SentencePieceTokenizer.train(lines, size, self.algorithm))


def is_unsegmented(lines: list[str]) -> bool:
    """Whether spaces do not delimit words: most space-separated strings are long and unique."""
    counts = Counter(word for line in lines[:_MIN_SAMPLE_LINES] for word in line.split())
    singleton_characters = sum(len(word) for word, count in counts.items() if count == 1)
    characters = sum(len(word) * count for word, count in counts.items())
    # The length condition excludes a corpus of a few lines, whose words are unique too.
    return singleton_characters > 0.7 * characters and sum(
        len(word.encode()) for word in counts
    ) > 15 * len(counts)
