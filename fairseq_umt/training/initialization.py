"""Initializes a model from a pretrained checkpoint."""

from collections.abc import Sequence

import torch

from fairseq_umt.checkpoints.checkpoint import Checkpoint
from fairseq_umt.nn.layers import LayerStack, TransformerLayer
from fairseq_umt.nn.transformer import Transformer


@torch.no_grad()
def load_pretrained_weights(
    model: Transformer, languages: Sequence[str], checkpoint: Checkpoint
) -> None:
    """Copies the weights that `model` and `checkpoint` share.

    Language embeddings are matched by the names in `languages`, and are zero for a new language.
    """
    weights = dict(checkpoint.weights)
    language_embeddings = weights.pop("language_embeddings", torch.empty(0))
    embeddings_by_language = dict(
        zip(checkpoint.metadata.languages, language_embeddings, strict=False)
    )
    if model.config.num_languages:
        for language, row in zip(languages, model.language_embeddings, strict=True):
            row.copy_(embeddings_by_language.get(language, 0.0))
    model.load_state_dict(weights, strict=False)
    if model.config.decoder_layers and not checkpoint.metadata.config.decoder_layers:
        _init_decoder_from_encoder(model.decoder, model.encoder)


def _init_decoder_from_encoder(decoder: LayerStack, encoder: LayerStack) -> None:
    decoder.load_state_dict(encoder.state_dict(), strict=False)
    for layer in decoder.layers:
        _insert_cross_attention(layer)


def _insert_cross_attention(layer: TransformerLayer) -> None:
    """Initializes cross-attention as the identity, which preserves the layer's output.

    The pretrained attention norm moves behind it, since it feeds the feed-forward sublayer.
    """
    layer.cross_out.weight.zero_()
    layer.cross_norm.load_state_dict(layer.attention_norm.state_dict())
    layer.attention_norm.weight.fill_(1)
    layer.attention_norm.bias.zero_()
