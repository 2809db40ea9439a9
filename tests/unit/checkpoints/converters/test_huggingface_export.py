import pytest
import torch
from families import FAMILIES, assert_same_model

from fairseq_umt.checkpoints.converters.huggingface_export import export_huggingface
from fairseq_umt.checkpoints.loading import open_model
from fairseq_umt.checkpoints.trimming import trim_vocabulary


@pytest.fixture
def lines(text):
    return [*(text / "test.avo").read_text().splitlines()[:2], "Lí ☃ ru, mu!"]


@pytest.mark.parametrize("family", FAMILIES)
def test_export_huggingface_writes_trimmed_and_modified_model(
    hugging_face, family, lines, tmp_path
):
    model = trim_vocabulary(open_model(hugging_face(family)), lines)
    for weight in model.weights.values():
        weight.add_(0.1 * torch.randn_like(weight))
    export_huggingface(model, tmp_path / "exported")
    assert_same_model(model, tmp_path / "exported", lines)
