import pytest
import torch

from fairseq_umt.embeddings.word.lexicon import induce_lexicons
from fairseq_umt.embeddings.word.spaces import WordVectors


def test_induce_lexicons_matches_form_frequencies():
    basis = torch.eye(3)
    source = WordVectors(["the", "dog"], basis[:2], torch.tensor([0.6, 0.4]).log())
    forms = torch.nn.functional.normalize(
        basis[[0, 1, 0]] + torch.tensor([[0], [0], [0.3]]) * basis[2]
    )
    target = WordVectors(["der", "hund", "dem"], forms, torch.tensor([0.4, 0.4, 0.2]).log())
    forward, backward = induce_lexicons(source, target)
    assert forward["the"]["dem"] / sum(forward["the"].values()) == pytest.approx(1 / 3, abs=0.04)
    assert max(backward["dem"], key=backward["dem"].get) == "the"
