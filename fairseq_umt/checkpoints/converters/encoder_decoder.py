"""Converts an encoder-decoder with fairseq's state_dict keys, which Marian also uses."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor

from fairseq_umt.checkpoints.checkpoint import Checkpoint, CheckpointMetadata
from fairseq_umt.checkpoints.converters.key_mapping import (
    check_weight_shapes,
    expand_module_keys,
    map_norm_keys,
    rename_weights,
)
from fairseq_umt.data.dataset import Direction
from fairseq_umt.data.symbols import BOS, MASK_SUBWORD, SPECIAL_SUBWORDS
from fairseq_umt.data.tokenizers import RemappedSentencePieceTokenizer
from fairseq_umt.data.vocabulary import Vocabulary
from fairseq_umt.errors import InputError
from fairseq_umt.nn.config import TransformerConfig
from fairseq_umt.nn.layers import ACTIVATIONS

DEFAULT_LANGUAGE_NAMES = "source", "target"  # the languages of a model that does not state them
_BIAS_OF_ADDED_ROWS = -30.0  # negligible probability, but a moderate label-smoothing loss


@dataclass(frozen=True)
class ExternalModelSide:
    """The tokenizer and embeddings of an external model's encoder or decoder."""

    language: str | None
    sentencepiece: bytes
    ids: Mapping[str, int]  # the external id of each subword
    embeddings: Tensor  # [vocab_size, embed_dim]
    positions: Tensor  # [max_positions, embed_dim], without any padding offset


@dataclass(frozen=True)
class ExternalModel:
    """A unidirectional translator, as read from an external format."""

    source: ExternalModelSide
    target: ExternalModelSide
    layers: Mapping[str, Tensor]  # all weights that no other field holds
    output_layer: Tensor
    output_bias: Tensor
    start_symbol: int
    num_heads: int
    activation: str
    embedding_scale: float
    post_norm: bool


def convert_external_model(model: ExternalModel, path: Path) -> Checkpoint:
    """Returns `model` as a checkpoint metadata `path`, with remapped token ids and keys."""
    if model.activation not in ACTIVATIONS:
        raise InputError(
            f"the activation {model.activation} is not supported; expected one of "
            + ", ".join(ACTIVATIONS)
        )
    source_vocabulary, source_rows = _remap_vocabulary(model.source)
    vocabulary, rows = _remap_vocabulary(model.target)
    is_tied = torch.equal(model.output_layer, model.target.embeddings)
    encoder_layers, decoder_layers = (
        sum(name.startswith(stack) and name.endswith("fc1.bias") for name in model.layers)
        for stack in ("encoder.", "decoder.")
    )
    if not (encoder_layers and decoder_layers):
        raise InputError("is not a Transformer with an encoder and a decoder")
    config = TransformerConfig(
        vocab_size=len(vocabulary),
        num_languages=0,
        encoder_layers=encoder_layers,
        decoder_layers=decoder_layers,
        embed_dim=model.source.embeddings.shape[1],
        num_heads=model.num_heads,
        ffn_dim=len(model.layers["encoder.layers.0.fc1.bias"]),
        embedding_scale=model.embedding_scale,
        max_positions=min(len(model.source.positions), len(model.target.positions)),
        activation=model.activation,
        post_norm=model.post_norm,
        embedding_norm=not model.post_norm or "encoder.layernorm_embedding.bias" in model.layers,
        source_vocab_size=len(source_vocabulary),
        tied_output=is_tied,
    )
    weights = rename_weights(model.layers, _build_key_map(config)) | {
        "source_embeddings": _gather_rows(model.source.embeddings, source_rows),
        "token_embeddings": _gather_rows(model.target.embeddings, rows),
        "output_bias": _gather_rows(model.output_bias, rows, _BIAS_OF_ADDED_ROWS),
        # `Transformer` scales the sum of the embeddings; fairseq scales only the token's.
        "source_positions": model.source.positions[: config.max_positions] / config.embedding_scale,
        "position_embeddings": model.target.positions[: config.max_positions]
        / config.embedding_scale,
    }
    if not is_tied:
        weights["output_embeddings"] = _gather_rows(model.output_layer, rows)
    weights["token_embeddings"][BOS] = model.target.embeddings[model.start_symbol]
    weights["output_bias"][BOS] = _BIAS_OF_ADDED_ROWS
    check_weight_shapes(config, weights)

    source, target = model.source.language, model.target.language
    direction = (
        (source, target) if source and target and source != target else DEFAULT_LANGUAGE_NAMES
    )
    metadata = CheckpointMetadata(
        config,
        sorted(direction),
        vocabulary,
        config.max_positions // 2,
        directions=[direction],
        separate_source_vocabulary=source_vocabulary,
    )
    return Checkpoint(path, metadata, weights, num_updates=0)


def assign_direction(model: Checkpoint, direction: Direction) -> Checkpoint:
    """Renames the source and target languages of a unidirectional translator."""
    if not model.metadata.separate_source_vocabulary or direction[0] == direction[1]:
        raise InputError(
            f"{model.path}: --langs needs a one-way translator and two different languages, "
            f"got {' '.join(direction)}"
        )
    metadata = replace(model.metadata, languages=sorted(direction), directions=[direction])
    return replace(model, metadata=metadata)


def _remap_vocabulary(side: ExternalModelSide) -> tuple[Vocabulary, list[int]]:
    """Returns the vocabulary and each subword's external id, or -1 for an added symbol."""
    if max(side.ids.values()) >= len(side.embeddings):
        raise InputError(
            f"its vocabulary size ({max(side.ids.values()) + 1}) exceeds "
            f"its number of embeddings ({len(side.embeddings)})"
        )
    subwords = sorted(side.ids.keys() - {*SPECIAL_SUBWORDS, MASK_SUBWORD}, key=side.ids.__getitem__)
    try:
        vocabulary = Vocabulary(
            RemappedSentencePieceTokenizer.from_subwords(side.sentencepiece, subwords)
        )
    except RuntimeError:
        raise InputError("its SentencePiece model is damaged") from None
    return vocabulary, [side.ids.get(subword, -1) for subword in vocabulary.subwords]


def _gather_rows(weight: Tensor, rows: Sequence[int], fill_value: float = 0.0) -> Tensor:
    return torch.cat([weight, torch.full_like(weight[:1], fill_value)])[list(rows)]


def _build_key_map(config: TransformerConfig) -> dict[str, tuple[str, ...]]:
    modules: dict[str, tuple[str, ...]] = {}
    for stack, depth in (("encoder", config.encoder_layers), ("decoder", config.decoder_layers)):
        linears = {
            "attention_in": [f"self_attn.{name}_proj" for name in "qkv"],
            "attention_out": ["self_attn.out_proj"],
            "expand": ["fc1"],
            "contract": ["fc2"],
        }
        norms = {"attention_norm": "self_attn_layer_norm"}
        if stack == "decoder":
            linears |= {
                "cross_query": ["encoder_attn.q_proj"],
                "cross_memory": [f"encoder_attn.{name}_proj" for name in "kv"],
                "cross_out": ["encoder_attn.out_proj"],
            }
            norms["cross_norm"] = "encoder_attn_layer_norm"
        norms["feed_forward_norm"] = "final_layer_norm"
        modules |= {
            f"{stack}.{index}.{key}": tuple(f"{stack}.layers.{index}.{name}" for name in external)
            for index in range(depth)
            for key, external in linears.items()
        }
        sublayer_norms = {
            f"{index}.{key}": f"layers.{index}.{external}"
            for index in range(depth)
            for key, external in norms.items()
        }
        norm_keys = map_norm_keys(config, sublayer_norms, str)
        modules |= {
            f"{stack}.{key}": (f"{stack}.{external}",) for key, external in norm_keys.items()
        }
    return expand_module_keys(modules)
