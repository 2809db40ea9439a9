import pytest
import torch
from tensors import assert_close, build_tiny_model, sample_sentences
from torch import nn

from fairseq_umt.data.symbols import PAD
from fairseq_umt.nn.transformer import shift_targets_right


def compute_full_logits(model, source, target, languages):
    encoded = model.encode(source, languages[:, 0])
    states, layout = model.decode(shift_targets_right(target), languages[:, 1], encoded)
    return layout.unpack(model.compute_logits(states))


@pytest.mark.parametrize("post_norm", [False, True])
def test_decode_step_matches_full_forward(device, dtype, post_norm):
    model = build_tiny_model(post_norm=post_norm).prepare_for_inference(dtype).to(device)
    source, target = sample_sentences(7, 11, 40).to(device), sample_sentences(7, 9, 40).to(device)
    languages = torch.randint(2, (7, 2), device=device)
    cache = model.init_kv_cache(
        model.encode(source, languages[:, 0]), languages[:, 1], max_length=9
    )
    step_logits = torch.stack(
        [model.decode_step(column, cache) for column in shift_targets_right(target).T], dim=1
    )
    mask = target != PAD
    assert_close(
        [step_logits[mask]], [compute_full_logits(model, source, target, languages)[mask]], dtype
    )


def test_forward_is_independent_of_batch_and_padding(device):
    model = build_tiny_model().to(device)
    source, target = sample_sentences(5, 12, 40).to(device), sample_sentences(5, 8, 40).to(device)
    languages = torch.randint(2, (5, 2), device=device)
    batch_logits = compute_full_logits(model, source, target, languages)
    for row in range(5):
        row_source, row_target = (
            tokens[row][tokens[row] != PAD][None] for tokens in (source, target)
        )
        row_logits = compute_full_logits(model, row_source, row_target, languages[row, None])[0]
        assert_close([batch_logits[row, : len(row_logits)]], [row_logits], torch.float32)


def test_pre_norm_encoder_matches_pytorch():
    model = build_tiny_model(encoder_layers=1)
    for parameter in model.parameters():
        nn.init.normal_(parameter, std=0.3)
    layer = model.encoder.layers[0]
    reference = nn.TransformerEncoderLayer(32, 2, 128, dropout=0, batch_first=True, norm_first=True)
    final_norm = nn.LayerNorm(32)
    reference.self_attn.in_proj_weight, reference.self_attn.in_proj_bias = (
        layer.attention_in.parameters()
    )
    for target, source in (
        (reference.self_attn.out_proj, layer.attention_out),
        (reference.linear1, layer.expand),
        (reference.linear2, layer.contract),
        (reference.norm1, model.encoder.embedding_norm),
        (reference.norm2, layer.attention_norm),
        (final_norm, layer.feed_forward_norm),
    ):
        target.load_state_dict(source.state_dict())
    tokens = sample_sentences(4, 9, 40)
    embedded = (
        model.token_embeddings[tokens]
        + model.position_embeddings[:9]
        + model.language_embeddings[1]
    )
    expected = final_norm(reference(embedded * 32**0.5, src_key_padding_mask=tokens == PAD))
    states, layout = model.encode(tokens, torch.ones(4, dtype=torch.int64))
    assert_close([layout.unpack(states)[tokens != PAD]], [expected[tokens != PAD]], torch.float32)
