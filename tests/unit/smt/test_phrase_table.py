import numpy as np

from fairseq_umt.smt.phrase_table import PhraseTable


def get_entries(table):
    sources, targets = (
        [tuple(row[row >= 0]) for row in side] for side in (table.sources, table.targets)
    )
    return {
        (sources[a], targets[b]): np.exp(scores)
        for (a, b), scores in zip(table.pairs, table.scores, strict=True)
    }


def test_add_backoff_entries_covers_words_without_entries():
    def build_table(rows):
        sources, targets = (
            np.array([[*row[side], -1, -1, -1, -1][:5] for row in rows], np.int32)
            for side in (0, 1)
        )
        pairs = np.arange(len(rows)).repeat(2).reshape(-1, 2)
        return PhraseTable(sources, targets, pairs, np.log([[row[2]] * 4 for row in rows]))

    primary = build_table([((3,), (4,), 0.9), ((5, 6), (7, 8), 0.8)])
    backoff_rows = [
        ((3,), (4,), 0.1),
        ((5,), (4,), 0.2),
        ((6,), (8,), 0.001),
        ((9, 9), (9,), 0.5),
        ((3,), (7,), 0.3),
    ]
    joined = primary.add_backoff_entries(build_table(backoff_rows))
    assert {pair: round(scores[0], 3) for pair, scores in get_entries(joined).items()} == {
        ((3,), (4,)): 0.9,
        ((5, 6), (7, 8)): 0.8,
        ((5,), (4,)): 0.2,
        ((3,), (7,)): 0.3,
    }
    assert len(joined.sources) == 3
