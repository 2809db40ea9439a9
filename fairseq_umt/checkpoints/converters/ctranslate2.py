"""Exports one direction of a translator as a CTranslate2 model."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from torch import Tensor

from fairseq_umt.checkpoints.checkpoint import Checkpoint
from fairseq_umt.checkpoints.converters.key_mapping import map_norm_keys
from fairseq_umt.data.dataset import Direction
from fairseq_umt.data.symbols import BOS, PAD, UNK
from fairseq_umt.data.tokenizers import RemappedSentencePieceTokenizer, SentencePieceTokenizer
from fairseq_umt.errors import InputError
from fairseq_umt.nn.config import TransformerConfig
from fairseq_umt.storage.atomic import atomic_directory

_ACTIVATIONS = {"relu": "RELU", "gelu": "GELU", "swish": "SWISH", "silu": "SWISH"}
_SUPPRESSED_LOGIT = -1e4  # within the range of float16


def export_ctranslate2(
    checkpoint: Checkpoint, direction: Direction, output_directory: Path
) -> None:
    """Writes the model and its tokenizers. Language embeddings are folded into the positions."""
    try:
        from ctranslate2 import specs
    except ImportError:
        raise InputError("this export needs CTranslate2: install the ctranslate2 extra") from None
    checkpoint.require_decoder()
    metadata, config = checkpoint.metadata, checkpoint.metadata.config
    languages = metadata.get_language_ids(*direction, checkpoint.path)
    weights = {name: weight.float() for name, weight in checkpoint.weights.items()}
    spec = specs.TransformerSpec.from_config(
        (config.encoder_layers, config.decoder_layers),
        config.num_heads,
        pre_norm=not config.post_norm,
        activation=getattr(specs.Activation, _ACTIVATIONS[config.activation]),
        layernorm_embedding=config.post_norm and config.embedding_norm,
    )
    for stack, language in zip(("encoder", "decoder"), languages, strict=True):
        _fill_stack(getattr(spec, stack), stack, language, config, weights)
    bias = weights["output_bias"].clone()
    bias[[BOS, PAD, UNK, -1]] = _SUPPRESSED_LOGIT
    spec.decoder.projection.weight = weights.get(
        "output_embeddings", weights["token_embeddings"]
    ).numpy()
    spec.decoder.projection.bias = bias.numpy()
    spec.config.add_source_bos, spec.config.add_source_eos = config.leading_bos, True
    spec.config.layer_norm_epsilon = config.norm_epsilon
    spec.register_source_vocabulary(metadata.source_vocabulary.subwords)
    spec.register_target_vocabulary(metadata.vocabulary.subwords)
    spec.validate()
    spec.optimize()
    with atomic_directory(output_directory) as directory:
        spec.save(str(directory))
        for side, vocabulary in (
            ("source", metadata.source_vocabulary),
            ("target", metadata.vocabulary),
        ):
            tokenizer = vocabulary.tokenizer
            if isinstance(tokenizer, RemappedSentencePieceTokenizer):
                (directory / f"{side}.{SentencePieceTokenizer.file_name}").write_bytes(
                    tokenizer.model
                )
            else:
                (directory / f"{side}.{tokenizer.file_name}").write_bytes(tokenizer.serialized)


def _fill_stack(
    spec: Any, stack: str, language: int, config: TransformerConfig, weights: Mapping[str, Tensor]
) -> None:
    is_encoder = stack == "encoder"
    token_embeddings, positions = (weights[name] for name in config.get_embedding_names(is_encoder))
    if config.num_languages:
        positions = positions + weights["language_embeddings"][language]
    embeddings = spec.embeddings[0] if is_encoder else spec.embeddings
    embeddings.weight = (token_embeddings * config.embedding_scale).numpy()
    spec.scale_embeddings = False
    spec.position_encodings.encodings = (positions * config.embedding_scale).numpy()

    def get_parameters(name: str) -> tuple[Any, Any]:
        return weights[f"{stack}.{name}.weight"].numpy(), weights[f"{stack}.{name}.bias"].numpy()

    norms: dict[str, Any] = {}
    for index, layer in enumerate(spec.layer):
        linears = {"expand": layer.ffn.linear_0, "contract": layer.ffn.linear_1}
        linears |= zip(("attention_in", "attention_out"), layer.self_attention.linear, strict=True)
        sublayers = {"attention": layer.self_attention}
        if not is_encoder:
            linears |= zip(
                ("cross_query", "cross_memory", "cross_out"), layer.attention.linear, strict=True
            )
            sublayers["cross"] = layer.attention
        sublayers["feed_forward"] = layer.ffn
        for name, linear in linears.items():
            linear.weight, linear.bias = get_parameters(f"{index}.{name}")
        norms |= {
            f"{index}.{name}_norm": sublayer.layer_norm for name, sublayer in sublayers.items()
        }
    for name, norm in map_norm_keys(config, norms, partial(getattr, spec)).items():
        norm.gamma, norm.beta = get_parameters(name)
