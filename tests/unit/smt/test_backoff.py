import numpy as np
import pytest

from fairseq_umt.smt.backoff import WordBackoff
from fairseq_umt.smt.vocabulary import WordVocabulary
from fairseq_umt.text.ngrams import MARKERS
from fairseq_umt.text.word_splitting import split_at_spaces

TRANSLATABLE = [" the", " green", " garden", " house", " painter", " painted", " mill"]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("the painters", "the painter"),
        ("the greenhouse", "the green house"),
        ("the gardenshouse", "the garden house"),
        ("Painters painted", "painter painted"),
        ("the Greenhouse", "the Greenhouse"),
        ("Miller painted", "Miller painted"),
        ("the gardenia", "the gardenia"),  # a word of the target language
        ("the garden42 xylophone", "the garden42 xylophone"),
    ],
)
def test_replace_forms_backs_off_except_for_names(line, expected):
    source = WordVocabulary([*MARKERS, *TRANSLATABLE, " painters"], True, split_at_spaces)
    target = WordVocabulary([*MARKERS, " gardenia"], True, split_at_spaces)
    backoff = WordBackoff(source, target, len(MARKERS) + np.arange(len(TRANSLATABLE)))
    assert "".join(backoff.replace_forms(split_at_spaces(line))).strip() == expected
