import random

import numpy as np
import pytest
from sacrebleu.metrics import BLEU, CHRF
from sacrebleu.significance import PairedTest

from fairseq_umt.evaluation.bootstrap import compute_paired_bootstrap
from fairseq_umt.text import metrics


def drop_words(lines, probability):
    return [
        " ".join(word for word in line.split() if random.random() > probability) for line in lines
    ]


@pytest.mark.parametrize(
    ("metric", "compute_statistics", "compute_score"),
    [
        (BLEU, metrics.compute_bleu_statistics, metrics.compute_bleu),
        (CHRF, metrics.compute_chrf_statistics, metrics.compute_chrf),
    ],
)
def test_compute_paired_bootstrap_matches_sacrebleu(
    metric, compute_statistics, compute_score, text
):
    references = (text / "test.avo").read_text().splitlines()[:75]
    systems = [drop_words(references, probability) for probability in (0.2, 0.22, 0.4)]
    test = PairedTest([*zip("abc", systems, strict=True)], {"": metric()}, [references], "bs")
    (name,), results = test()
    statistics = [
        [
            compute_statistics([output], [reference])
            for output, reference in zip(outputs, references, strict=True)
        ]
        for outputs in systems
    ]
    scores = compute_paired_bootstrap(np.array(statistics), compute_score)
    expected = [(result.score, result.ci, result.p_value) for result in results[name]]
    assert scores == [pytest.approx(values, abs=2e-3) for values in expected]


def test_compute_paired_bootstrap_gives_identical_systems_p_value_one():
    assert compute_paired_bootstrap(np.array([[[1], [5]]] * 2), sum)[1].p_value == 1
