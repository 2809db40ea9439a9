import numpy as np
import pytest
from families import compute_reference_outputs

from fairseq_umt.embeddings.sentence.loading import load_embedder


@pytest.mark.parametrize(("layer", "pooling"), [(0, "mean"), (2, "max"), (3, "mean")])
def test_sentence_encoder_pools_transformers_states_with_delimiters(
    hugging_face, text, device, layer, pooling
):
    directory, lines = (
        hugging_face("xlm-roberta"),
        ["", *(text / "test.ulmi").read_text().splitlines()[:4]],
    )
    vectors = load_embedder(
        directory, layer=layer, pooling=pooling, precision="fp32", cpu=device.type == "cpu"
    )(lines)
    states = [compute_reference_outputs(directory, line)[1][layer].numpy() for line in lines]
    np.testing.assert_allclose(
        vectors, [getattr(line_states, pooling)(axis=0) for line_states in states], atol=1e-4
    )
