import random
from collections import Counter

import numpy as np
import torch

from fairseq_umt.embeddings.word import phrase_vectors
from fairseq_umt.embeddings.word.phrase_vectors import find_phrases, fit_phrase_vectors
from fairseq_umt.text.ngrams import FlatText


def test_find_phrases_matches_counter():
    generator = random.Random(0)
    sentences = [generator.choices(range(5), k=generator.randrange(8)) for _ in range(600)]
    corpus = FlatText.from_sentences(sentences)
    bigrams, trigrams = find_phrases(corpus, np.arange(5) != 4, max_bigrams=12)
    for phrases, length, phrase_count in ((bigrams, 2, 12), (trigrams, 3, 6)):
        ngrams = (
            tuple(words[start : start + length])
            for words in sentences
            for start in range(len(words) - length + 1)
        )
        expected = Counter(ngram for ngram in ngrams if 4 not in ngram)
        counts = [expected[tuple(row)] for row in phrases.word_ids.tolist()]
        assert counts == phrases.counts.tolist()
        assert counts == [count for _, count in expected.most_common(phrase_count)]
        assert len(set(phrases.end_positions)) == sum(counts)
        last_words = phrases.word_ids[:, -1].repeat(counts)
        assert np.array_equal(corpus.words[phrases.end_positions], last_words)


def test_find_phrases_splits_occurrences_between_batches(monkeypatch):
    monkeypatch.setattr(phrase_vectors, "_BATCH_SIZE", 2)
    corpus = FlatText.from_sentences([[0, 1]] * 12 + [[2, 3]] * 11 + [[4, 5]] * 10)
    first, second = find_phrases(corpus, np.ones(6, bool), max_bigrams=9)
    assert first.word_ids.tolist() == [[0, 1], [2, 3]]
    assert first.end_positions.tolist() == [*range(1, 46, 2)]
    assert second.word_ids.tolist() == [[4, 5]]
    assert second.end_positions.tolist() == [*range(47, 66, 2)]


def test_fit_phrase_vectors_predicts_only_contexts_in_same_sentence():
    corpus = FlatText.from_sentences([[4, 0, 1, 5], [6, 2, 3, 7]] * 20)
    (phrases,) = find_phrases(corpus, np.arange(9) < 4, max_bigrams=2)
    # With one-hot context vectors, each coordinate is the logit of one context word.
    logits = fit_phrase_vectors(phrases, corpus, torch.eye(8), window=3, negatives=1, subsampling=1)
    assert phrases.word_ids.tolist() == [[0, 1], [2, 3]]
    assert (logits > 0).nonzero().tolist() == [[0, 4], [0, 5], [1, 6], [1, 7]]
