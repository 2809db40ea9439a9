"""Co-occurrence statistics of words and stems, for lexicon induction in inflected languages."""

from collections import Counter
from functools import lru_cache

import numpy as np
import torch
from anyascii import anyascii
from scipy.sparse import coo_array, csr_array, hstack

from fairseq_umt.text.ngrams import FlatText
from fairseq_umt.text.words import TokenizedText

STEM_LENGTH = 5  # in transliterated characters
_MAX_CONTEXT_STEMS = 5000
_MIN_CONTEXT_COUNT = 8
_MAX_TOKENS = 5_000_000
_WINDOW = 6  # words on each side
_COUNT_SMOOTHING = 2
_ADJACENT_WEIGHT = 0.7
_ORDER_STEM_COUNT = 30
_EXPONENT = 0.6  # of the PPMI, so that a few collocations do not dominate a vector


@lru_cache(maxsize=1 << 18)
def transliterate(word: str) -> str:
    """Returns `word` in lowercase ASCII, so that spellings are comparable across scripts."""
    return anyascii(word).lower() or word


def get_stem(word: str) -> str:
    """Returns the prefix that approximates the stem of `word`."""
    return transliterate(word)[:STEM_LENGTH]


class CooccurrenceStatistics:
    """The positive pointwise mutual information (PPMI) of words and stems with context stems.

    Words and stems are ordered by frequency, and the first `context_count` stems are the contexts.
    `word_ppmi` and `stem_ppmi` have three blocks of `context_count` columns: for a context in the
    window, directly before the word, and directly after it.
    """

    def __init__(self, text: TokenizedText) -> None:
        stem_counts: Counter[str] = Counter()
        spellings: dict[str, str] = {}
        self.word_ids: dict[str, int] = {}
        for word, count in text.counts.most_common():
            self.word_ids[word] = len(self.word_ids)
            stem_counts[get_stem(word)] += count
            spellings.setdefault(get_stem(word), transliterate(word))
        self.stem_ids = {stem: index for index, (stem, _) in enumerate(stem_counts.most_common())}
        self.word_stems = np.array([self.stem_ids[get_stem(word)] for word in self.word_ids])
        counts = torch.tensor([stem_counts[stem] for stem in self.stem_ids][:_MAX_CONTEXT_STEMS])
        self.context_count = int((counts >= _MIN_CONTEXT_COUNT).sum())
        self.log_frequencies = (counts[: self.context_count] / stem_counts.total()).log()
        # The most frequent word of each context stem.
        self.spellings = [spellings[stem] for stem in self.stem_ids][: self.context_count]

        blocks = self._count_contexts(text)
        word_count = len(self.word_ids)
        stem_membership = csr_array(
            (np.ones(word_count, np.float32), (self.word_stems, range(word_count)))
        )
        stem_blocks = [stem_membership @ block for block in blocks]
        self.word_ppmi, self.stem_ppmi = _compute_ppmi(blocks), _compute_ppmi(stem_blocks)
        # The fraction of frequent bigrams that their reversals do not cancel; 0 if order is random.
        size = min(_ORDER_STEM_COUNT, self.context_count)
        bigrams = stem_blocks[2][:size, :size].toarray()
        self.order_asymmetry = float(np.abs(bigrams - bigrams.T).sum() / max(2 * bigrams.sum(), 1))

    def _count_contexts(self, text: TokenizedText) -> list[csr_array]:
        """Returns three `[word_count, context_count + 1]` counts, with other stems last."""
        sentence_count = len(text.sentences) * _MAX_TOKENS // text.counts.total()
        sentences = zip(range(sentence_count), text.iter_lowercase_sentences(), strict=False)
        corpus = FlatText.from_sentences(
            [[self.word_ids[word] for word in words] for _, words in sentences]
        )
        contexts = self.word_stems.clip(max=self.context_count).astype(np.int32)[corpus.words]
        shape = len(self.word_ids), self.context_count + 1

        def count_at(offset: int) -> csr_array:
            later = np.flatnonzero(corpus.positions >= abs(offset))
            positions = later - max(offset, 0)
            indices = corpus.words[positions], contexts[positions + offset]
            return coo_array((np.ones(len(later), np.float32), indices), shape).tocsr()

        before, after = count_at(-1), count_at(1)
        window = before + after
        for distance in range(2, _WINDOW + 1):
            window += (count_at(-distance) + count_at(distance)) * distance**-0.5
        return [window, before, after]


def _compute_ppmi(blocks: list[csr_array]) -> csr_array:
    """Concatenates the PPMI of each block of counts, discounted by count / (count + smoothing)."""
    results = []
    for block, weight in zip(blocks, (1, _ADJACENT_WEIGHT, _ADJACENT_WEIGHT), strict=True):
        counts = block.tocoo(copy=True)
        expected = block.sum(1)[counts.row] * block.sum(0)[counts.col] / block.sum()
        discount = counts.data / (counts.data + _COUNT_SMOOTHING)
        counts.data = weight * (discount * np.log(counts.data / expected).clip(min=0)) ** _EXPONENT
        counts.eliminate_zeros()
        results.append(counts.tocsr()[:, :-1])
    return hstack(results, format="csr", dtype=np.float32)
