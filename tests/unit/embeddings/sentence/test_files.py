import numpy as np

from fairseq_umt.embeddings.sentence import files
from fairseq_umt.embeddings.sentence.files import write_sentence_vectors
from fairseq_umt.embeddings.sentence.loading import load_embedder
from fairseq_umt.storage.shards import ShardStore


def test_write_sentence_vectors_shards_and_centers_nonblank_lines(
    hugging_face, text, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(files, "_LINES_PER_SHARD", 7)
    lines = ["", *(text / "test.avo").read_text().splitlines(), "ve " * 500]
    embedder = load_embedder(hugging_face("bert"), precision="fp32")
    write_sentence_vectors(
        embedder, iter(lines), tmp_path / "x.npy", ShardStore(tmp_path), center=True
    )
    assert "102 lines; 1 over-long lines truncated" in caplog.text
    plain = embedder(lines)
    np.testing.assert_allclose(
        np.load(tmp_path / "x.npy", mmap_mode="r"), plain - plain[1:].mean(axis=0), atol=1e-4
    )
    np.testing.assert_allclose(plain[-1], embedder(["ve " * 62])[0], atol=1e-4)
