from dataclasses import replace
from pathlib import Path

import pytest
import torch
from tensors import assert_close, build_tiny_model, sample_sentences

from fairseq_umt.checkpoints.checkpoint import Checkpoint, CheckpointMetadata
from fairseq_umt.nn.transformer import Transformer
from fairseq_umt.training.initialization import load_pretrained_weights


@pytest.mark.parametrize("post_norm", [False, True])
def test_load_pretrained_weights_preserves_encoder_function_and_matches_languages_by_name(
    post_norm,
):
    encoder = build_tiny_model(num_languages=3, decoder_layers=0, post_norm=post_norm)
    for parameter in encoder.parameters():
        parameter.data.add_(0.3 * torch.randn_like(parameter))
    stored = Checkpoint(
        Path(),
        CheckpointMetadata(encoder.config, ["de", "en", "fr"], None, 9),
        encoder.state_dict(),
        0,
    )
    translator = Transformer(replace(encoder.config, decoder_layers=2)).eval()
    load_pretrained_weights(translator, ["fr", "new", "en"], stored)
    assert not translator.language_embeddings[1].any()

    tokens, translator_languages, encoder_languages = (
        sample_sentences(2, 7, 40),
        torch.tensor([0, 2]),
        torch.tensor([2, 1]),
    )
    source = translator.encode(tokens, translator_languages)
    assert torch.equal(source.flat, encoder.encode(tokens, encoder_languages).flat)
    # A first token sees only itself, with or without a causal mask.
    decoded = translator.decode(tokens[:, :1], translator_languages, source)
    assert_close(
        [decoded.flat], [encoder.encode(tokens[:, :1], encoder_languages).flat], torch.float32
    )
