import numpy as np
import torch
import torch.nn.functional as F

from fairseq_umt.smt.induction import TEMPERATURE, PhraseVectors, induce_table


def test_induce_table_scores_by_softmax_of_csls():
    x = F.normalize(torch.randn(40, 8))
    z = F.normalize(x + 0.15 * torch.randn(40, 8))
    words = np.pad(np.arange(40, dtype=np.int32)[:, None], ((0, 0), (0, 4)), constant_values=-1)
    sources, targets = ["parliament", *"x" * 39], ["parlement", *"z" * 39]
    table = induce_table(PhraseVectors(words, x, sources), PhraseVectors(words, z, targets))
    cosines = x @ z.T
    csls = (
        2 * cosines - cosines.topk(10, 1).values.mean(1, True) - cosines.topk(10, 0).values.mean(0)
    )
    csls[0, 0] += 0.5 * (0.8 - 0.4)  # the cognate bonus
    for column, axis in ((0, 0), (2, 1)):
        expected = (csls / TEMPERATURE).log_softmax(axis)[table.pairs[:, 0], table.pairs[:, 1]]
        np.testing.assert_allclose(table.scores[:, column], expected, atol=1e-3)
        expected[(table.pairs == 0).all(1)] += np.log(0.8 / 0.3)  # two edits in ten letters
        np.testing.assert_allclose(
            table.scores[:, column + 1], expected.clamp(np.log(1e-3), 0), atol=1e-3
        )
