from types import SimpleNamespace

import numpy as np
import pytest
import torch

from fairseq_umt.data.symbols import MASK_SUBWORD, SPECIAL_SUBWORDS
from fairseq_umt.data.vocabulary import Vocabulary
from fairseq_umt.training.transfer.embedding_init import (
    EMBEDDING_INIT_METHODS,
    EmbeddingInit,
    EmbeddingMatrix,
    build_child_embeddings,
    format_coverage,
)
from fairseq_umt.training.transfer.subword_alignment import count_subword_alignments


def build_vocabulary(*subwords):
    return Vocabulary(SimpleNamespace(subwords=[*SPECIAL_SUBWORDS, *subwords, MASK_SUBWORD]))


def build_matrix(special, **rows):
    values = [*[special] * 4, *rows.values(), special]
    return EmbeddingMatrix(
        build_vocabulary(*rows), torch.tensor(values, dtype=torch.float32)[:, None]
    )


CHILD = build_vocabulary("taxi", "rum", "ah", "bus", "xyz")
FRENCH = build_matrix(-1, taxi=5, maison=6, le=7)
ENGLISH = build_matrix(-2, house=10, home=20, s=40, taxi=80, bus=160)
# rum+ah is "house" five times and "home"+"s" twice; "rum" alone is "home" once. taxi is "bus".
WORD_PAIRS = {((5, 6), (4,)): 5, ((5, 6), (5, 6)): 2, ((5,), (5,)): 1, ((4,), (8,)): 9}
EXPECTED_ROWS = {
    EmbeddingInit("random"): {},
    EmbeddingInit("identical"): {"taxi": 5, "bus": 160},
    EmbeddingInit("top1"): {"taxi": 5, "bus": 160, "rum": 10, "ah": 10},
    EmbeddingInit("mean"): {"taxi": 5, "bus": 160, "rum": 70 / 3, "ah": 70 / 3},
    EmbeddingInit("top", 2): {"taxi": 5, "bus": 160, "rum": 15, "ah": 15},
    EmbeddingInit("nth", 3): {"taxi": 5, "bus": 160, "rum": 40, "ah": 40},
    EmbeddingInit("nth", 4): {"taxi": 5, "bus": 160},
    EmbeddingInit("weighted"): {"taxi": 5, "bus": 160, "rum": 190 / 10, "ah": 170 / 9},
}


def test_count_subword_alignments_ranks_by_count():
    assert count_subword_alignments(WORD_PAIRS | {((3,), (4,)): 1}) == {
        4: [(8, 9)],
        5: [(4, 5), (5, 3), (6, 2)],
        6: [(4, 5), (5, 2), (6, 2)],
    }


@pytest.mark.parametrize("embedding_init", EXPECTED_ROWS, ids=str)
def test_build_child_embeddings_matches_expected_rows(embedding_init):
    first, second = (
        build_child_embeddings(
            CHILD, embedding_init, [FRENCH, ENGLISH], ENGLISH, count_subword_alignments(WORD_PAIRS)
        )[0][:, 0]
        for _ in range(2)
    )
    fixed = {
        subword: float(a)
        for subword, a, b in zip(CHILD.subwords, first, second, strict=True)
        if a == b
    }
    assert fixed == pytest.approx(
        EXPECTED_ROWS[embedding_init] | dict.fromkeys([*SPECIAL_SUBWORDS, MASK_SUBWORD], -1)
    )
    assert {embedding_init.method for embedding_init in EXPECTED_ROWS} == {*EMBEDDING_INIT_METHODS}


def test_build_child_embeddings_samples_gaussian_at_parent_scale():
    parent = EmbeddingMatrix(FRENCH.vocabulary, 0.3 * torch.randn(8, 4000))
    rows, _ = build_child_embeddings(CHILD, EmbeddingInit("random"), [parent], parent, {})
    sampled = rows[4:-1].flatten()
    assert float(sampled.std()) == pytest.approx(0.3, rel=0.03)
    assert float((sampled.abs() < 0.3).float().mean()) == pytest.approx(0.683, abs=0.02)


def test_format_coverage_counts_only_occurring_subwords():
    _, origins = build_child_embeddings(
        CHILD, EmbeddingInit(), [FRENCH, ENGLISH], ENGLISH, count_subword_alignments(WORD_PAIRS)
    )
    assert format_coverage(origins, np.array([0, 0, 99, 0, 1, 4, 3, 0, 2, 0])) == (
        "identical 25.0% of types, 10.0% of tokens; aligned 50.0% of types, 70.0% of tokens; "
        "random 25.0% of types, 20.0% of tokens"
    )
