"""Groups the tokens of a corpus into words."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from fairseq_umt.data.corpus import Corpus
from fairseq_umt.data.dataset import PreparedDataset
from fairseq_umt.text.word_splitting import LETTER

WordTokens = tuple[int, ...]


def iter_word_tokens(
    data: PreparedDataset, corpus: Corpus, language: str
) -> Iterator[list[WordTokens]]:
    """Yields each sentence of `corpus` as a list of words.

    A punctuation mark is a word, and so is every subword of an unsegmented language.
    """
    subwords = data.get_vocabulary(language).subwords
    (word_start_mask,) = data.get_word_start_mask([language])
    is_punctuation = np.array([not LETTER.search(text) and text != "▁" for text in subwords])
    is_word_start = (word_start_mask | is_punctuation)[corpus.tokens]
    is_word_start[1:] |= is_punctuation[corpus.tokens[:-1]]
    sentences = corpus.iter_sentences(np.arange(len(corpus)))
    for offset, tokens in zip(corpus.offsets, sentences, strict=True):
        starts = np.flatnonzero(is_word_start[offset : offset + len(tokens)]).tolist()
        yield [tuple(tokens[i:j]) for i, j in pairwise(sorted({0, *starts, len(tokens)}))]
