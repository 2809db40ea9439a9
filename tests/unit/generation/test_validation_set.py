import pytest
import sacrebleu

from fairseq_umt.generation.validation_set import ValidationSet, compute_validation_score

REFERENCE = "the children were walking through the gardens"


def score_hypothesis(hypothesis):
    validation_set = ValidationSet("de", "en", None, None, [REFERENCE], "13a")
    return compute_validation_score([validation_set.compute_statistics([hypothesis], [0])])


def test_compute_validation_score_ranks_by_chrf_without_word_matches():
    hypotheses = "xx yy zz qq", "a child is here", "child walks throughout garden"
    assert {sacrebleu.corpus_bleu([line], [[REFERENCE]]).score for line in hypotheses} == {0}
    worst, middle, best = map(score_hypothesis, hypotheses)
    assert worst < middle < best < score_hypothesis("the children were walking")


def test_compute_validation_score_equals_high_bleu():
    hypothesis = "the children were walking in the park"
    expected = sacrebleu.corpus_bleu([hypothesis], [[REFERENCE]]).score
    assert score_hypothesis(hypothesis) == pytest.approx(expected)
