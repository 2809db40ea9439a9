import random
import re
from dataclasses import replace

import numpy as np
import pytest

from fairseq_umt.data.corpus import Corpus
from fairseq_umt.data.dataset import PreparedDataset
from fairseq_umt.data.samplers import BatchLimits
from fairseq_umt.data.tokenizers import SentencePieceTokenizer
from fairseq_umt.data.translation import ObjectiveDataset, build_translation_epoch
from fairseq_umt.data.vocabulary import Vocabulary
from fairseq_umt.training.augmentation import align_by_dice, augment_datasets

LANGUAGES = ["aa", "bb"]
LEXICON = {f"{c}{v}n": f"{v}{c}ux" for c in "bdfgklmprst" for v in "aeio"}


@pytest.fixture(scope="module")
def pairs():
    """Sentence pairs whose target is the word-by-word translation of the reversed source."""
    generator = random.Random(0)
    sources = [generator.sample([*LEXICON], generator.randint(5, 12)) for _ in range(600)]
    return [(" ".join(words), " ".join(map(LEXICON.get, words[::-1]))) for words in sources]


@pytest.fixture(scope="module")
def prepared(pairs):
    lines = [line for source, target in pairs for line in (source, source.title(), target)]
    tokenizer = SentencePieceTokenizer.train(lines, 1000)
    return PreparedDataset(None, Vocabulary(tokenizer), LANGUAGES, [], [])


@pytest.fixture(scope="module")
def dataset(pairs, prepared):
    source, target = (
        Corpus.from_sentences(prepared.vocabulary.encode(side)) for side in zip(*pairs, strict=True)
    )
    return ObjectiveDataset("pairs", target, 1, (0,), source)


def build_batches(dataset, prepared, fraction, seed=1, epoch=1):
    datasets = augment_datasets([dataset], prepared, LANGUAGES, fraction, seed)
    builders = build_translation_epoch(datasets, 500, BatchLimits(400), seed, epoch)
    return [build()["blocks"]["pairs"] for build in builders]


def decode_rows(batches, prepared, side):
    return [prepared.vocabulary.decode(row) for batch in batches for row in batch[side].tolist()]


def test_align_by_dice_recovers_reversed_word_order(pairs):
    sources, targets = ([line.split() for line in side] for side in zip(*pairs, strict=True))
    expected = [[(i, len(words) - 1 - i) for i in range(len(words))] for words in sources]
    assert align_by_dice(sources, targets) == expected


def test_align_by_dice_leaves_singletons_and_empty_sentences_unaligned():
    assert align_by_dice([["a"], [], ["b"]], [["x"], ["y"], []]) == [[], [], []]


def test_augment_datasets_yields_correct_translations_of_every_kind(dataset, prepared):
    batches = build_batches(dataset, prepared, 1)
    sources, targets = (decode_rows(batches, prepared, side) for side in ("source", "target"))
    for source, target in zip(sources, targets, strict=True):
        expected = [LEXICON.get(word, word) for word in source.lower().split()]
        assert sorted(target.lower().split()) == sorted(expected)
    for pattern in (r"[a-z]+", r"[A-Z][a-z]+", r"\w+ \w+", r".*\b\d{3,}\b.*", r"([A-Z]\w+ ?){5,}"):
        assert sum(bool(re.fullmatch(pattern, source)) for source in sources) >= 3, pattern


def test_augment_datasets_replaces_fraction_of_rows_and_keeps_shapes(dataset, prepared):
    clean, augmented = (build_batches(dataset, prepared, fraction) for fraction in (0, 0.3))
    is_replaced = []
    for before, after in zip(clean, augmented, strict=True):
        assert after["source"].shape == before["source"].shape == after["target"].shape
        is_replaced += (before["source"] != after["source"]).any(1).tolist()
    assert np.mean(is_replaced) == pytest.approx(0.3, abs=0.06)


def test_augment_datasets_depends_only_on_seed_and_epoch(dataset, prepared):
    first, repeated, next_epoch = (
        decode_rows(build_batches(dataset, prepared, 1, epoch=epoch), prepared, "source")
        for epoch in (1, 1, 2)
    )
    assert first == repeated != next_epoch


def test_augment_datasets_adds_no_source_to_monolingual_text(dataset, prepared):
    batches = build_batches(replace(dataset, source=None), prepared, 1)
    assert not any("source" in batch for batch in batches)
    assert {*decode_rows(batches, prepared, "target")} & {*LEXICON.values()}


def test_augment_datasets_keeps_corpus_of_long_sentences(prepared):
    corpus = Corpus.from_sentences([[300] * 100] * 3)
    (batch,) = build_batches(ObjectiveDataset("pairs", corpus, 1, (0,), corpus), prepared, 1)
    assert (batch["target"][:, :100] == 300).all()
