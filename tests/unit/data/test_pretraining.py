import numpy as np
import pytest

from fairseq_umt.data.corpus import Corpus
from fairseq_umt.data.pretraining import ConcatenatedPairs, LanguageCorpus, WindowSampler
from fairseq_umt.data.samplers import BatchLimits
from fairseq_umt.data.symbols import BOS, EOS, PAD


def test_concatenated_pairs_reset_positions_and_language():
    first, second = (
        LanguageCorpus(Corpus.from_sentences([[9], [4, 5]]), 2),
        LanguageCorpus(Corpus.from_sentences([[9], [6]]), 0),
    )
    batch = ConcatenatedPairs(first, second, leading_bos=True).build_batch(np.array([1]), 8)
    assert batch["target"].tolist() == [[BOS, 4, 5, EOS, BOS, 6, EOS, PAD]]
    assert batch["positions"][0, :7].tolist() == [0, 1, 2, 3, 0, 1, 2]
    assert batch["languages"][0, :7].tolist() == [2, 2, 2, 2, 0, 0, 0]
    assert ConcatenatedPairs(first, second, leading_bos=False).build_batch(np.array([1]), 5)[
        "target"
    ].tolist() == [[4, 5, EOS, 6, EOS]]


def test_window_sampler_starts_at_sentences_and_spans_boundaries():
    text, sampler = (
        LanguageCorpus(Corpus.from_sentences([[4, 5], [6, 7, 8], [9]]), 1),
        WindowSampler(5, leading_bos=False),
    )
    assert sampler.build_batch(text, sampler.get_window_offsets(text))["target"].tolist() == [
        [4, 5, EOS, 6, 7],
        [6, 7, 8, EOS, 9],
    ]
    assert WindowSampler(5, leading_bos=True).build_batch(text, np.array([7]))[
        "target"
    ].tolist() == [[BOS, 9, EOS, PAD, PAD]]


@pytest.mark.parametrize(
    ("exponent", "expected_fraction"), [(1, 1 / 101), (0.5, 1 / 11), (0, 1 / 2)]
)
def test_build_epoch_upsamples_small_language(exponent, expected_fraction):
    texts = [
        LanguageCorpus(Corpus.from_sentences([[4 + index] * 3] * size), index)
        for index, size in enumerate((40_000, 400))
    ]
    batches = [
        build_batch()
        for build_batch in WindowSampler(8, False).build_epoch(
            texts, exponent, BatchLimits(800), np.random.default_rng(0)
        )
    ]
    assert {batch["target"].shape for batch in batches} == {(200, 8)}
    assert all((batch["target"][:, 0] == 4 + batch["languages"][:, 0]).all() for batch in batches)
    assert np.mean([batch["languages"].mean() for batch in batches]) == pytest.approx(
        expected_fraction, rel=0.15
    )
