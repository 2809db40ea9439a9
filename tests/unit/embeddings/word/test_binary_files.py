import gzip
import struct

import fasttext
import numpy as np
import pytest

from fairseq_umt.embeddings.word.files import read_word_vectors
from fairseq_umt.errors import InputError

VECTORS = {"größe": [0.5, -1.25, 3.0], "zwei": [1.0, 0.0, 2.0**-97], "x": [0.1, 0.2, 0.3]}


def build_word2vec(separator):
    entries = (f"{word} ".encode() + struct.pack("<3f", *row) for word, row in VECTORS.items())
    return b"3 3\n" + b"".join(entry + separator for entry in entries)


@pytest.mark.parametrize("separator", [b"", b"\n"])
@pytest.mark.parametrize(("name", "encode"), [("a.vec", bytes), ("a.bin.gz", gzip.compress)])
def test_read_word_vectors_reads_word2vec_binary(tmp_path, separator, name, encode):
    (tmp_path / name).write_bytes(encode(build_word2vec(separator)))
    words, vectors = read_word_vectors(tmp_path / name)
    assert words == list(VECTORS)
    np.testing.assert_array_equal(vectors, np.float32(list(VECTORS.values())))


def test_read_word_vectors_rejects_truncated_word2vec_binary(tmp_path):
    (tmp_path / "a.bin").write_bytes(build_word2vec(b"")[:-1])
    with pytest.raises(InputError, match="entry 3 of 3"):
        read_word_vectors(tmp_path / "a.bin")


def test_read_word_vectors_reads_fasttext_binary(tmp_path):
    (tmp_path / "text").write_text("größe zwei drei zwei\n" * 20)
    model = fasttext.train_unsupervised(
        str(tmp_path / "text"), dim=4, bucket=50, epoch=1, thread=1, verbose=0
    )
    model.save_model(str(tmp_path / "a.bin"))
    content = (tmp_path / "a.bin").read_bytes()
    (tmp_path / "a.bin.gz").write_bytes(gzip.compress(content))
    for name in ("a.bin", "a.bin.gz"):
        words, vectors = read_word_vectors(tmp_path / name)
        assert words == model.words
        np.testing.assert_array_equal(vectors, [model[word] for word in words])
    for size in (30, 100, len(content) // 2):
        (tmp_path / "a.bin").write_bytes(content[:size])
        with pytest.raises(InputError, match="truncated"):
            read_word_vectors(tmp_path / "a.bin")
