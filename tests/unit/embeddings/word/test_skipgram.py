import random

import pytest
import torch
import torch.nn.functional as F

from fairseq_umt.embeddings.word.skipgram import SkipgramConfig, train_vectors
from fairseq_umt.errors import InputError
from fairseq_umt.text.words import TokenizedText


def test_train_vectors_treats_reserved_tokens_as_words():
    generator = random.Random(0)
    topics = [["</s>", "a\0b", "__label__x", "p", "q"], ["r", "s", "t", "u", "v"]]
    lines = [" ".join(generator.choices(topics[index % 2], k=6)) for index in range(400)]
    settings = SkipgramConfig(dimensions=8, epochs=10, subsampling=1)
    (space,) = train_vectors([TokenizedText(lines, str.split)], settings)
    assert sorted(space.words) == sorted(topics[0] + topics[1])
    vectors = F.normalize(space.vectors - space.vectors.mean(0))
    in_first_topic = torch.tensor([word in topics[0] for word in space.words])
    assert torch.equal(vectors @ vectors[space.words.index("p")] > 0, in_first_topic)


def test_train_vectors_handles_two_word_vocabulary_without_phrases():
    (space,) = train_vectors([TokenizedText(["a b a", "b a b"])], SkipgramConfig(phrases=10))
    assert sorted(space.words) == ["a", "b"]
    assert space.vectors.isfinite().all()


def test_train_vectors_rejects_one_word_vocabulary():
    with pytest.raises(InputError, match="too few words that occur 3 times"):
        train_vectors([TokenizedText(["a a a b"])])


def test_skipgram_rejects_empty_ngram_range():
    with pytest.raises(InputError, match=r"--min-ngram \(5\).*--max-ngram \(3\)"):
        SkipgramConfig(min_ngram=5, max_ngram=3)
