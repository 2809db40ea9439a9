"""Subword alignments from mapped word vectors, for a child without parallel text."""

import logging
from collections import Counter
from collections.abc import Sequence

import torch.nn.functional as F

from fairseq_umt.data.dataset import PreparedDataset
from fairseq_umt.data.vocabulary import Vocabulary
from fairseq_umt.embeddings.retrieval import find_csls_neighbors
from fairseq_umt.embeddings.word.files import read_word_vectors
from fairseq_umt.text.words import get_mapped_vectors_path, normalize_form
from fairseq_umt.training.transfer.subword_alignment import (
    SubwordAlignments,
    count_subword_alignments,
    decode_word,
)
from fairseq_umt.training.word_tokens import WordTokens, iter_word_tokens

logger = logging.getLogger(__name__)


def align_subwords_by_vectors(
    data: PreparedDataset, languages: Sequence[str], shared_language: str, parent: Vocabulary
) -> SubwordAlignments:
    """Aligns each word with its translation into `shared_language`, tokenized by `parent`.

    A word of `shared_language` is aligned with itself.
    """
    counts = {
        key.languages[0]: Counter(
            word
            for words in iter_word_tokens(data, data.open_corpus(key), key.languages[0])
            for word in words
        )
        for key in data.find_corpora("train", 1, languages)
    }
    most_frequent_forms = {
        normalize_form(form := decode_word(data.vocabulary, word)): form
        for word, _ in reversed(counts.get(shared_language, Counter()).most_common())
    }
    pairs = Counter[tuple[WordTokens, WordTokens]]()
    for language, words in counts.items():
        forms = {word: decode_word(data.vocabulary, word) for word in words}
        if language != shared_language:
            lexicon = _induce_lexicon(data, language, shared_language)
            forms = {
                word: most_frequent_forms.get(translation, translation)
                for word, form in forms.items()
                if (translation := lexicon.get(normalize_form(form)))
            }
        for word, ids in zip(forms, parent.encode(forms.values()), strict=True):
            pairs[word, tuple(ids)] += words[word]
    return count_subword_alignments(pairs)


def _induce_lexicon(data: PreparedDataset, source: str, target: str) -> dict[str, str]:
    paths = [
        get_mapped_vectors_path(data.path, (source, target), side) for side in (source, target)
    ]
    if not all(path.exists() for path in paths):
        logger.warning(
            "%s has no mapped vectors to align with the parent; run `fairseq-umt word-by-word %s`",
            source,
            data.path,
        )
        return {}
    (words, vectors), (target_words, target_vectors) = map(read_word_vectors, paths)
    neighbors = find_csls_neighbors(F.normalize(vectors), F.normalize(target_vectors))[0]
    nearest = neighbors.indices[:, 0]
    return {word: target_words[index] for word, index in zip(words, nearest.tolist(), strict=True)}
