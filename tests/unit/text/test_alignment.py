import random
import subprocess
import sys

import pytest

from fairseq_umt.errors import InputError
from fairseq_umt.text import alignment
from fairseq_umt.text.alignment import align_words, symmetrize_alignments


def test_symmetrize_alignments_grows_diagonally_and_adds_unaligned_words():
    forward = [(0, 0), (1, 1), (2, 1), (5, 5), (4, 0)]
    backward = [(0, 0), (1, 1), (3, 2), (0, 1), (5, 6)]
    # (0, 1) joins two linked words; (4, 0) has no neighbor; (5, 6) comes after (5, 5) took row 5.
    assert symmetrize_alignments(forward, backward) == [(0, 0), (1, 1), (2, 1), (3, 2), (5, 5)]


def test_align_words_recovers_alignment_and_keeps_unusable_rows():
    generator = random.Random(0)
    words = ["|||", "a\xa0b", "c\u2028d", " ", *"efghijklmnopqrst"]
    pairs = [(s := generator.sample(words, 5), [f"{w}!" for w in reversed(s)]) for _ in range(300)]
    pairs[3], pairs[7], pairs[9] = ([], ["x"]), (["x"] * 1024, ["y"]), (["x"], ["y"] * 2000)
    pairs[11] = ["e"] * 1023, ["e!"]
    links, statuses = align_words(pairs)
    assert statuses == {"aligned": 297, "empty": 1, "too long": 2}
    assert links[3] == links[7] == links[9] == []
    assert sum(actual == [(i, 4 - i) for i in range(5)] for actual in links) > 280


def _crash(_calls):
    raise subprocess.CalledProcessError(3, "eflomal")


def _return_one_row(_calls):
    return [["0-0\n", "0-0\n"]]


@pytest.mark.parametrize(
    ("stub", "message"), [(_crash, "exit status 3"), (_return_one_row, "1 rows for 2 pairs")]
)
def test_align_words_reports_aligner_failure(stub, message, monkeypatch):
    monkeypatch.setattr(alignment, "run_in_subprocesses", stub)
    with pytest.raises(InputError, match=message):
        align_words([("a", "b"), ("c", "d")])


def test_align_words_reports_missing_aligner(monkeypatch):
    monkeypatch.setitem(sys.modules, "eflomal", None)
    with pytest.raises(InputError, match="eflomal, failed"):
        align_words([("a", "b")])
