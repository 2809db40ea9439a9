import random

import numpy as np
import pytest
import torch

from fairseq_umt.embeddings.word import vecmap
from fairseq_umt.embeddings.word.cross_lingual import build_cross_lingual_spaces
from fairseq_umt.embeddings.word.mapper import MappingError
from fairseq_umt.embeddings.word.skipgram import SkipgramConfig, train_vectors
from fairseq_umt.embeddings.word.spaces import WordVectors
from fairseq_umt.errors import InputError
from fairseq_umt.text.words import TokenizedText

LEMMA_COUNT = 600
SUFFIXES = [vowel + ending for vowel in "аеиоу" for ending in ("", "м", "х", "ми", "го", "в")]
TO_CYRILLIC = str.maketrans("bdgklmnprstvaeiou", "бдгклмнпрстваеиоу")


def generate_stems(seed):
    generator = random.Random(seed)
    letters = ["bdgklmnprstv", "aeiou"] * 2 + ["bdgklmnprstv"]
    stems = dict.fromkeys("".join(map(generator.choice, letters)) for _ in range(2 * LEMMA_COUNT))
    return [*stems][:LEMMA_COUNT]


def sample_sentences(grammar_seed, seed, count=4000):
    """Each lemma is followed by one of its collocates, which `grammar_seed` determines."""
    weights = 1 / np.arange(20, LEMMA_COUNT + 20)
    weights /= weights.sum()
    collocates = np.random.default_rng(grammar_seed).choice(
        LEMMA_COUNT, (LEMMA_COUNT, 6), p=weights
    )
    generator = np.random.default_rng(seed)
    columns = [generator.choice(LEMMA_COUNT, count, p=weights)]
    for _ in range(7):
        columns.append(collocates[columns[-1], generator.integers(6, size=count)])
    return np.stack(columns, 1).tolist()


def generate_texts(target_grammar_seed):
    """The target has 30 forms of each stem, reversed word order, and 10% loanwords."""
    source_stems, target_stems = generate_stems(0), generate_stems(1)
    target_stems[::10] = source_stems[::10]
    target_stems = [stem.translate(TO_CYRILLIC) for stem in target_stems]
    generator = random.Random(0)
    source = [" ".join(source_stems[lemma] for lemma in row) for row in sample_sentences(0, 1)]
    target = [
        " ".join(target_stems[lemma] + generator.choice(SUFFIXES) for lemma in reversed(row))
        for row in sample_sentences(target_grammar_seed, 2)
    ]
    translations = dict(zip(target_stems, source_stems, strict=True))
    return [TokenizedText(source), TokenizedText(target)], translations


def test_build_cross_lingual_spaces_translates_inflected_language_in_another_script():
    texts, translations = generate_texts(target_grammar_seed=0)
    spaces = train_vectors(texts, SkipgramConfig(dimensions=32, epochs=10, window=3))
    source, target = build_cross_lingual_spaces(texts, spaces)
    nearest = (target.vectors @ source.vectors.T).argmax(1).tolist()
    is_correct = [
        source.words[index] == translations[word[:5]]
        for word, index in zip(target.words, nearest, strict=True)
    ]
    assert np.mean(is_correct) > 0.8


def test_build_cross_lingual_spaces_rejects_unrelated_texts_with_shared_words(monkeypatch):
    monkeypatch.setattr(vecmap, "_SEARCH", [(300, 1, 2)])
    texts, _ = generate_texts(target_grammar_seed=1)
    spaces = [
        WordVectors.from_ranked_words(
            [word for word, _ in text.counts.most_common(300)], torch.randn(300, 16)
        )
        for text in texts
    ]
    with pytest.raises(MappingError, match="co-occurrence correlation"):
        build_cross_lingual_spaces(texts, spaces)


def test_build_cross_lingual_spaces_rejects_shuffled_words():
    generator = random.Random(0)
    lines = [["the", "dog", "bites", "a", "man"]] * 500
    texts = [
        TokenizedText(" ".join(words) for words in lines),
        TokenizedText(" ".join(generator.sample(words, 5)) for words in lines),
    ]
    spaces = [WordVectors.from_ranked_words(lines[0], torch.randn(5, 4))] * 2
    with pytest.raises(MappingError, match="random word order"):
        build_cross_lingual_spaces(texts, spaces)


def test_build_cross_lingual_spaces_rejects_unequal_dimensions():
    spaces = [WordVectors.from_ranked_words(["a", "b"], torch.randn(2, dim)) for dim in (3, 4)]
    with pytest.raises(InputError, match="equal dimensions, not 3 and 4"):
        build_cross_lingual_spaces([TokenizedText(["a b"])] * 2, spaces)
