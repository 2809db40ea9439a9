import pytest
import torch
import torch.nn.functional as F

from fairseq_umt.embeddings.retrieval import find_csls_neighbors


@pytest.mark.parametrize(("k", "exact"), [(5, True), (100, False)])
def test_find_csls_neighbors_equals_dense_definition(k, exact):
    x, z = F.normalize(torch.randn(2, 100, 8), dim=2)
    cosines = x.double() @ z.double().T
    dense = (
        2 * cosines - cosines.topk(10, 1).values.mean(1, True) - cosines.topk(10, 0).values.mean(0)
    )
    results = find_csls_neighbors(x, z, k, exact=exact)
    for actual, expected in zip(results, (dense, dense.T), strict=True):
        assert torch.equal(actual.indices[:, :5], expected.topk(5).indices)
        torch.testing.assert_close(actual.scores, expected.topk(k).values, atol=1e-5, rtol=0)
