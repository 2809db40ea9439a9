import math

import numpy as np

from fairseq_umt.embeddings.sentence.loading import load_embedder


def test_word_average_embedder_mean_and_idf(tmp_path):
    (tmp_path / "x.vec").write_text("2 2\nthe 1 0\ncat 0 1\n")
    lines = ["The cat.", "the the", "the dog", "", "?"]
    assert load_embedder(tmp_path / "x.vec")(lines).tolist() == [
        [0.5, 0.5],
        [1, 0],
        [1, 0],
        [0, 0],
        [0, 0],
    ]
    the, cat = math.log(5 / 3.5), math.log(5 / 1.5)
    weighted = load_embedder(tmp_path / "x.vec", pooling="idf", documents=lines)(lines)
    np.testing.assert_allclose(
        weighted[:2], [[the / (the + cat), cat / (the + cat)], [1, 0]], rtol=1e-6
    )
