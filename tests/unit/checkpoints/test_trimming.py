import pytest
import torch
from families import FAMILIES, compute_outputs

from fairseq_umt.checkpoints.loading import open_model
from fairseq_umt.checkpoints.trimming import trim_vocabulary


@pytest.mark.parametrize("family", FAMILIES[:3])
def test_trim_vocabulary_preserves_states_and_encodes_new_words(hugging_face, family, text):
    lines = (text / "test.ulmi").read_text().splitlines()
    original = open_model(hugging_face(family))
    trimmed = trim_vocabulary(original, lines[:30])
    vocabulary = trimmed.metadata.vocabulary
    assert len(vocabulary) < 0.65 * len(original.metadata.vocabulary)
    for (before, _), (after, _) in zip(
        compute_outputs(original, lines[:30]), compute_outputs(trimmed, lines[:30]), strict=True
    ):
        assert torch.equal(before, after)
    assert [*map(vocabulary.decode, vocabulary.encode(lines))] == lines
