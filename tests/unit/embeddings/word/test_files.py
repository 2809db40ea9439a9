import pytest

from fairseq_umt.embeddings.word.files import read_word_vectors
from fairseq_umt.errors import InputError

ROWS = ["a 1.0 2.0 ", "\xa0 3.0 4.0", "b\u2028c 5e0 6", "New York 7 8", "a 0 0", " 9 -1"]


@pytest.mark.parametrize("header", ["6 2\n", "\ufeff99 2\r\n", ""])
def test_read_word_vectors_handles_unusual_words_duplicates_and_headers(tmp_path, header):
    (tmp_path / "x.vec").write_bytes((header + "\r\n".join(ROWS) + "\n\n").encode())
    words, vectors = read_word_vectors(tmp_path / "x.vec")
    assert words == ["a", "\xa0", "b\u2028c", "New York", ""]
    assert vectors.tolist() == [[1, 2], [3, 4], [5, 6], [7, 8], [9, -1]]


@pytest.mark.parametrize("row", ["b 1.0", "b 1.0 nan", "b 1,5 2,5", "b 1.0 2.0 3.0"])
def test_read_word_vectors_reports_malformed_line(tmp_path, row):
    (tmp_path / "x.vec").write_text(f"2 2\na 1 2\n{row}\n")
    with pytest.raises(InputError, match=r"x\.vec: line 3 "):
        read_word_vectors(tmp_path / "x.vec")
