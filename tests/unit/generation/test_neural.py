import math
import operator
import re

import pytest

from fairseq_umt.generation.neural import NeuralTranslator
from fairseq_umt.pipelines.demo.grammar import LANGUAGES, Grammar
from fairseq_umt.text.hypotheses import AlignmentQuery
from fairseq_umt.text.scripts import WORD_UNIT


@pytest.fixture(scope="module")
def engine(translator):
    return NeuralTranslator(translator, cpu=True, precision="fp32")


@pytest.fixture(scope="module")
def lines(text):
    return (text / "test.avo").read_text().splitlines()[:20]


def test_score_pairs_matches_beam_search_scores(engine, lines):
    n_best_lists = engine.translate_n_best(lines, "avo", "ulmi", None, 3)
    best = [n_best[0] for n_best in n_best_lists]
    scores = engine.score_pairs(lines, [entry.text for entry in best], "avo", "ulmi")
    assert [*map(math.exp, scores)] == pytest.approx([entry.confidence for entry in best], abs=1e-3)
    assert all(first.score >= second.score >= third.score for first, second, third in n_best_lists)


def test_align_ranges_finds_the_translation_of_each_verb(engine):
    grammar = Grammar(seed=1)  # the languages of the `text` fixture
    queries, expected = [], []
    for frame in grammar.sample_frames(40):
        sentence, translation = (grammar.realize_frame(frame, language) for language in LANGUAGES)
        verb, translated_verb = (
            grammar.lexicons[language]["verb"][frame.verb] for language in LANGUAGES
        )
        if not frame.is_past:
            queries.append(
                AlignmentQuery(sentence, *re.search(rf"\b{verb}\b", sentence).span(), translation)
            )
            expected.append(re.search(rf"\b{translated_verb}\b", translation).span())
    ranges = engine.align_ranges(queries, *LANGUAGES)
    assert sum(map(operator.eq, ranges, expected)) >= 0.8 * len(expected)


def test_score_words_prefers_the_language_of_the_text(engine, lines):
    scores = [engine.score_words(lines, language) for language in ("avo", "ulmi")]
    assert [*map(len, scores[0])] == [len(WORD_UNIT.findall(line)) for line in lines]
    assert sum(map(sum, scores[0])) > sum(map(sum, scores[1]))
