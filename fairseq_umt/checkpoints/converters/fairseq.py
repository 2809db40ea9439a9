"""Imports a fairseq `transformer` checkpoint with its dictionaries and SentencePiece models."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch

from fairseq_umt.checkpoints.checkpoint import Checkpoint
from fairseq_umt.checkpoints.converters.encoder_decoder import (
    DEFAULT_LANGUAGE_NAMES,
    ExternalModel,
    ExternalModelSide,
    convert_external_model,
)
from fairseq_umt.data.fairseq_binaries import (
    find_fairseq_binaries,
    find_sentencepiece_model,
    find_unique_file,
)
from fairseq_umt.data.symbols import EOS, PAD, SPECIAL_SUBWORDS
from fairseq_umt.data.vocabulary import read_dictionary
from fairseq_umt.errors import InputError
from fairseq_umt.nn.transformer import build_sinusoidal_positions

_MAX_POSITIONS = 1024
_BUFFER_SUFFIXES = ".version", "._float_tensor"


def is_fairseq_transformer(state: Mapping[str, Any]) -> bool:
    """Returns whether `state` is a checkpoint of a fairseq-native Transformer."""
    return "decoder.embed_tokens.weight" in state.get("model", ())


def import_fairseq_transformer(state: Mapping[str, Any], path: Path) -> Checkpoint:
    """Converts `state`. Tokenizer files are read beside `path` or from the training data."""
    sections = state.get("cfg") or dict.fromkeys(("model", "task"), state.get("args"))
    settings, task = (dict(_flatten_settings(sections[name])) for name in ("model", "task"))
    for name in ("attention_heads", "normalize_before"):
        if settings.get(f"encoder_{name}") != settings.get(f"decoder_{name}"):
            raise InputError(f"its encoder and decoder differ in {name}")
    if settings.get("no_token_positional_embeddings") or settings.get("cross_self_attention"):
        raise InputError(
            "no_token_positional_embeddings and cross_self_attention are not supported"
        )
    weights = {
        name: tensor.float()
        for name, tensor in state["model"].items()
        if not name.endswith(_BUFFER_SUFFIXES)
    }
    directories = [path.parent, Path(str(task.get("data")).split(":")[0])]

    def read_side(stack: str, language: str) -> ExternalModelSide:
        if (embeddings := weights.pop(f"{stack}.embed_tokens.weight", None)) is None:
            raise InputError("is a language model, not a translator")
        dictionary = find_unique_file(directories, f"dict.{language}.txt", "dict.txt")
        model = find_sentencepiece_model(directories, language)
        if not (dictionary and model):
            raise InputError(
                f"needs dict.{language}.txt or dict.txt, and one *.{language}.model or *.model, "
                "beside it"
            )
        subwords = [*SPECIAL_SUBWORDS, *read_dictionary(dictionary)]
        if len(subwords) != len(embeddings):
            raise InputError(
                f"has {len(embeddings):,} {stack} embeddings, "
                f"but {dictionary} gives {len(subwords):,}"
            )
        embed_dim = embeddings.shape[1]
        sinusoids = build_sinusoidal_positions(
            _MAX_POSITIONS + PAD + 1, embed_dim, steps=embed_dim // 2 - 1
        )
        positions = weights.pop(f"{stack}.embed_positions.weight", sinusoids)[PAD + 1 :]
        ids = {subword: id_ for id_, subword in enumerate(subwords)}
        return ExternalModelSide(language, model.read_bytes(), ids, embeddings, positions)

    direction: list[Any] = [task.get("source_lang"), task.get("target_lang")]
    source, target = map(
        read_side,
        ("encoder", "decoder"),
        direction if all(direction) else _infer_direction(directories),
    )
    output_layer = weights.pop("decoder.output_projection.weight", target.embeddings)
    model = ExternalModel(
        source,
        target,
        weights,
        output_layer=output_layer,
        output_bias=torch.zeros(len(output_layer)),
        start_symbol=EOS,
        num_heads=settings["encoder_attention_heads"],
        activation=settings.get("activation_fn", "relu"),
        embedding_scale=1.0 if settings.get("no_scale_embedding") else output_layer.shape[1] ** 0.5,
        post_norm=not settings.get("encoder_normalize_before"),
    )
    return convert_external_model(model, path)


def _flatten_settings(settings: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yields nested Hydra settings under their command-line names, joined by underscores."""
    for name, value in (settings if isinstance(settings, dict) else vars(settings)).items():
        if isinstance(value, dict):
            yield from _flatten_settings(value, f"{name}_")
        else:
            yield prefix + name, value


def _infer_direction(directories: list[Path]) -> tuple[str, ...]:
    """fairseq does not record a direction that it took from the names of its data files."""
    file_languages = (
        file.languages for directory in directories for file in find_fairseq_binaries(directory)
    )
    return next(
        (languages for languages in file_languages if len(languages) == 2), DEFAULT_LANGUAGE_NAMES
    )
