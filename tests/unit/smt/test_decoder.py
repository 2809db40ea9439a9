import random

import numpy as np
import pytest

from fairseq_umt.smt.decoder import DEFAULT_WEIGHTS, DecoderConfig, PhraseDecoder
from fairseq_umt.smt.language_model import estimate_language_model
from fairseq_umt.smt.phrase_table import PhraseTable

VOCAB_SIZE = 8


def pad_phrases(phrases):
    return np.array([[*phrase, *[-1] * (5 - len(phrase))] for phrase in phrases], np.int32)


def build_random_decoder(seed):
    """The last source word has no translation."""
    generator = random.Random(seed)

    def sample_phrase(max_length, vocab_size=VOCAB_SIZE):
        return tuple(generator.choices(range(3, vocab_size), k=generator.randint(1, max_length)))

    sources = sorted(
        {(3,), (4,), (5,), (6,), *(sample_phrase(3, VOCAB_SIZE - 1) for _ in range(25))}
    )
    entries = [(row, sample_phrase(2)) for row in range(len(sources)) for _ in range(2)]
    scores = -np.random.default_rng(seed).exponential(size=(len(entries), 4)).astype(np.float32)
    pairs = np.array([(row, column) for column, (row, _) in enumerate(entries)], np.int32)
    table = PhraseTable(
        pad_phrases(sources), pad_phrases(target for _, target in entries), pairs, scores
    )
    model = estimate_language_model(
        [sample_phrase(6) for _ in range(60)], VOCAB_SIZE, 3, min_pruned_order=9
    )
    options = [
        (sources[row], target, values)
        for (row, target), values in zip(entries, scores, strict=True)
    ]
    return PhraseDecoder(table, model, np.arange(VOCAB_SIZE)), options


def enumerate_derivations(sentence, options, limit, covered=frozenset(), end=0):
    """Yields each completion's words and features, except the language model score."""
    if len(covered) == len(sentence):
        yield (), np.zeros(8)
        return
    gap = min(set(range(len(sentence))) - covered)
    for start, word in enumerate(sentence):
        for source, target, scores in [
            *options,
            *[((word,), (-1 - start,), [0] * 4)] * (word == VOCAB_SIZE - 1),
        ]:
            span = range(start, start + len(source))
            is_near = abs(start - end) <= limit and (start == gap or span.stop - gap <= limit)
            if (
                tuple(sentence[start : span.stop]) == source
                and covered.isdisjoint(span)
                and is_near
            ):
                values = np.array([*scores, 0, -abs(start - end), len(target), 1])
                for words, rest in enumerate_derivations(
                    sentence, options, limit, covered | {*span}, span.stop
                ):
                    yield target + words, values + rest


@pytest.mark.parametrize("limit", [0, 2, 3, 6])
def test_decode_n_best_equals_exhaustive_search(seed, limit):
    decoder, options = build_random_decoder(seed)
    generator = random.Random(seed)
    sentence = generator.choices(range(3, VOCAB_SIZE), k=4 if limit == 6 else 5)
    weights = [weight * generator.uniform(0.3, 2) for weight in DEFAULT_WEIGHTS]
    best = {}
    for words, features in enumerate_derivations(sentence, options, limit):
        features[4] = sum(
            decoder.model.score_words([word if word >= 0 else VOCAB_SIZE - 1 for word in words])
        )
        best[words] = max(best.get(words, -np.inf), features @ weights)
    (n_best,) = decoder.decode_n_best([sentence], weights, 10, DecoderConfig(10**6, 99, limit))
    scores = [np.dot(hypothesis.features, weights) for hypothesis in n_best]
    assert scores == pytest.approx(sorted(best.values(), reverse=True)[:10], abs=1e-4)
    assert scores == pytest.approx(
        [best[tuple(hypothesis.words)] for hypothesis in n_best], abs=1e-4
    )


def test_decode_n_best_finishes_long_and_empty_sentences_with_beam_one():
    decoder, _ = build_random_decoder(0)
    long = random.Random(0).choices(range(3, VOCAB_SIZE), k=500)
    (best,), (empty,) = decoder.decode_n_best(
        [long, []], DEFAULT_WEIGHTS, 1, DecoderConfig(1, 1, 32)
    )
    assert sorted(-1 - word for word in best.words if word < 0) == [
        index for index, word in enumerate(long) if word == VOCAB_SIZE - 1
    ]
    assert empty.words == []


@pytest.mark.parametrize(
    ("weights", "beam"),
    [
        ([np.nan] * 8, DecoderConfig()),
        (DEFAULT_WEIGHTS, DecoderConfig(0)),
        (DEFAULT_WEIGHTS, DecoderConfig(distortion_limit=64)),
    ],
)
def test_decode_n_best_rejects_invalid_config(weights, beam):
    with pytest.raises(ValueError, match="must"):
        build_random_decoder(0)[0].decode_n_best([[3]], weights, 1, beam)
