import math
import random
from collections import Counter
from itertools import product

import arpa
import numpy as np
import pytest

from fairseq_umt.errors import InputError
from fairseq_umt.smt.arpa import read_arpa, write_arpa
from fairseq_umt.smt.language_model import estimate_language_model
from fairseq_umt.text.ngrams import END, MARKERS, START

WORDS = [*MARKERS, *(f"w{index}" for index in range(40))]
WORD_IDS = {word: index for index, word in enumerate(WORDS)}


def sample_sentences(seed, count):
    generator = random.Random(seed)
    used = range(3, len(WORDS) - 1)  # the last word never occurs
    weights = [1 / rank**2 for rank in range(1, len(used) + 1)]
    return [generator.choices(used, weights, k=generator.randrange(9)) for _ in range(count)]


@pytest.mark.parametrize(
    ("order", "min_pruned_order", "count"), [(1, 9, 50), (3, 9, 3), (4, 2, 400), (5, 3, 400)]
)
def test_estimate_language_model_is_normalized(order, min_pruned_order, count):
    model = estimate_language_model(sample_sentences(0, count), len(WORDS), order, min_pruned_order)
    for history in [*sample_sentences(0, 10), *sample_sentences(1, 10), [0, 42]]:
        scores = [model.native.score_words([*history, word])[-1] for word in range(len(WORDS))]
        assert np.exp(scores).sum() == pytest.approx(1, abs=1e-5)


def test_estimate_language_model_equals_recursive_definition():
    text = [(START, *words, END) for words in sample_sentences(0, 400)]
    raw = Counter(
        sentence[i : i + n]
        for sentence in text
        for n in (1, 2, 3)
        for i in range(len(sentence) - n + 1)
    )
    continuation_counts = Counter(gram[1:] for gram in raw)
    counts = {
        gram: raw[gram] if len(gram) == 3 or gram[0] == START else continuation_counts[gram]
        for gram in raw
    }
    del counts[(START,)]

    def compute_probability(gram):
        if not gram:
            return 1 / (len(WORDS) - 1)
        n = Counter(count for key, count in counts.items() if len(key) == len(gram))
        y = n[1] / (n[1] + 2 * n[2])
        discounts = [0, *(k - (k + 1) * y * n[k + 1] / n[k] for k in (1, 2, 3))]
        assert min(discounts[1:]) > 0
        context_counts = [count for key, count in counts.items() if key[:-1] == gram[:-1]]
        if not context_counts:
            return compute_probability(gram[1:])
        discounted = counts.get(gram, 0) - discounts[min(counts.get(gram, 0), 3)]
        return (
            discounted
            + sum(discounts[min(count, 3)] for count in context_counts)
            * compute_probability(gram[1:])
        ) / sum(context_counts)

    model = estimate_language_model(sample_sentences(0, 400), len(WORDS), 3, min_pruned_order=9)
    for gram in product((3, 5, 9, 42), repeat=3):
        expected = [
            compute_probability((START, gram[0])),
            compute_probability((START, *gram[:2])),
            compute_probability(gram),
        ]
        assert model.score_words(gram)[:3] == pytest.approx(np.log(expected), abs=1e-5)


def test_write_arpa_matches_independent_reader(tmp_path):
    model = estimate_language_model(sample_sentences(0, 400), len(WORDS), 4, min_pruned_order=3)
    path = tmp_path / "model.arpa"
    write_arpa(model, WORDS, path)
    oracle, reloaded = arpa.loadf(path)[0], read_arpa(path, WORD_IDS)
    for words in sample_sentences(1, 50):
        tokens = ["<s>", *(WORDS[word] for word in words), "unheard", "</s>"]
        ngrams = [tokens[max(end - 4, 0) : end] for end in range(2, len(tokens) + 1)]
        expected = [oracle.log_p(ngram) * math.log(10) for ngram in ngrams]
        for actual in (model, reloaded):
            assert actual.score_words([*words, 0]) == pytest.approx(expected, abs=1e-4)


ARPA = r"""\data\
\1-grams:
-1 <s> -0.5
-1 </s>
-1 w0 -0.25
-2 w1
\2-grams:
-0.5 <s> w0
\3-grams:
-0.125 <s> w0 w1
\end\
"""


def test_read_arpa_handles_pruned_suffixes_and_unlisted_words(tmp_path):
    (tmp_path / "model").write_text(ARPA.replace("\n", "\r\n"))
    model = read_arpa(tmp_path / "model", WORD_IDS)
    assert np.divide(model.score_words([3, 4, 3, 4, 9]), math.log(10)) == pytest.approx(
        [-0.5, -0.125, -1, -2.25, -100, -1]
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [("-2 w1", "w1 -2", "line 6 "), ("<s> w0\n", "<s>\n", "line 8 "), ("\\end\\", "", "truncated")],
)
def test_read_arpa_rejects_malformed_file(tmp_path, old, new, message):
    (tmp_path / "model").write_text(ARPA.replace(old, new))
    with pytest.raises(InputError, match=message):
        read_arpa(tmp_path / "model", WORD_IDS)
