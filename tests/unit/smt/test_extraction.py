import random
from itertools import combinations, product

import numpy as np
import pytest

from fairseq_umt.smt.extraction import extract_table, find_consistent_spans
from fairseq_umt.text.ngrams import FlatText


def test_find_consistent_spans_equals_definition(seed):
    generator = random.Random(seed)
    sizes = [(generator.randint(1, 9), generator.randint(1, 9)) for _ in range(20)]
    links = [
        [
            (i, j)
            for i, j in product(range(m), range(n))
            if generator.random() < 0.5 / (1 + 2 * abs(i - j))
        ]
        for m, n in sizes
    ]
    source, target = (
        FlatText.from_sentences([[3] * size[side] for size in sizes]) for side in (0, 1)
    )
    expected = [
        (first + a, b - a, start + c, d - c)
        for (m, n), alignment, first, start in zip(
            sizes, links, source.offsets, target.offsets, strict=True
        )
        for (a, b), (c, d) in product(combinations(range(m + 1), 2), combinations(range(n + 1), 2))
        if max(b - a, d - c) <= 5
        and any(a <= i < b for i, _ in alignment)
        and all((a <= i < b) == (c <= j < d) for i, j in alignment)
    ]
    actual = [
        (first, length, start, size)
        for firsts, length, starts, sizes in find_consistent_spans(source, target, links)
        for first, start, size in zip(firsts, starts, sizes, strict=True)
    ]
    assert sorted(actual) == sorted(expected)


def test_extract_table_downweights_synthetic_outputs():
    source, target = (
        FlatText.from_sentences([[3, 4], [3], [3, 4], [3]]),
        FlatText.from_sentences([[6, 5], [7], [6, 5], [5]]),
    )
    links = [[(0, 1), (1, 0)], [(0, 0)]] * 2
    extracted = extract_table(source, target, links, real_source_count=2)
    rows = zip(
        extracted.sources[extracted.pairs[:, 0]],
        extracted.targets[extracted.pairs[:, 1]],
        np.exp(extracted.scores),
        strict=True,
    )
    table = {(tuple(a[a >= 0]), tuple(b[b >= 0])): scores for a, b, scores in rows}
    # 3 is 5 twice in real targets and once in a synthetic one, and 7 once in a synthetic one.
    three_to_five, five_to_three, remaining = (
        2.1 / (2.2 + 0.5),
        1.2 / (1.2 + 0.5),
        1.1 / (1.1 + 0.5),
    )
    assert table.keys() == {((3,), (5,)), ((3,), (7,)), ((4,), (6,)), ((3, 4), (6, 5))}
    assert table[(3,), (5,)] == pytest.approx([five_to_three] * 2 + [three_to_five] * 2)
    assert table[(3, 4), (6, 5)] == pytest.approx(
        [remaining, five_to_three * remaining, remaining, three_to_five * remaining]
    )
