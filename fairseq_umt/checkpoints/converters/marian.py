"""Imports Marian models, such as OPUS-MT's, from Hugging Face's format."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from fairseq_umt.checkpoints.checkpoint import Checkpoint
from fairseq_umt.checkpoints.converters import hub
from fairseq_umt.checkpoints.converters.encoder_decoder import (
    ExternalModel,
    ExternalModelSide,
    convert_external_model,
)
from fairseq_umt.errors import InputError
from fairseq_umt.nn.transformer import build_sinusoidal_positions


def import_marian(name: str, config: Mapping[str, Any]) -> Checkpoint:
    """Converts the model `name`, whose `config.json` holds `config`."""
    directory = hub.fetch_model_files(name, "*.spm", "*vocab.json", "tokenizer_config.json")
    settings = hub.read_json(directory / "tokenizer_config.json")
    weights = {
        key.removeprefix("model."): tensor.float() for key, tensor in hub.read_weights(name).items()
    }
    if config["encoder_attention_heads"] != config["decoder_attention_heads"]:
        raise InputError("encoder_attention_heads must equal decoder_attention_heads")
    shared = weights.pop("shared.weight", None)
    output_layer = weights.pop("lm_head.weight", None)
    sinusoids = build_sinusoidal_positions(config["max_position_embeddings"], config["d_model"])

    def read_side(role: str, stack: str, vocabulary_file: str) -> ExternalModelSide:
        # A file holds only one of several tied embedding matrices.
        embeddings = weights.pop(f"{stack}.embed_tokens.weight", shared)
        embeddings = output_layer if embeddings is None else embeddings
        if embeddings is None or not (directory / f"{role}.spm").is_file():
            raise InputError(f"lacks its {role} embeddings or {role}.spm")
        return ExternalModelSide(
            settings.get(f"{role}_lang"),
            (directory / f"{role}.spm").read_bytes(),
            hub.read_json(directory / vocabulary_file),
            embeddings,
            weights.pop(f"{stack}.embed_positions.weight", sinusoids),
        )

    source = read_side("source", "encoder", "vocab.json")
    target_file = "target_vocab.json" if settings.get("separate_vocabs") else "vocab.json"
    target = read_side("target", "decoder", target_file)
    if any(subword.startswith(">>") and subword.endswith("<<") for subword in source.ids):
        raise InputError(
            "selects its target language by a >>code<< token; use a model with one target"
        )
    bias = weights.pop("final_logits_bias", torch.zeros(len(target.embeddings)))
    model = ExternalModel(
        source,
        target,
        weights,
        output_layer=target.embeddings if output_layer is None else output_layer,
        output_bias=bias.flatten(),
        start_symbol=config["decoder_start_token_id"],
        num_heads=config["encoder_attention_heads"],
        activation=config["activation_function"],
        embedding_scale=config["d_model"] ** 0.5 if config.get("scale_embedding") else 1.0,
        post_norm=True,
    )
    return convert_external_model(model, Path(name))
