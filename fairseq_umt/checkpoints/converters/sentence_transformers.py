"""Reads and writes the files that sentence-transformers stores beside a Hugging Face encoder."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from tokenizers import normalizers

from fairseq_umt.checkpoints.checkpoint import Checkpoint
from fairseq_umt.checkpoints.converters import hub
from fairseq_umt.checkpoints.converters.encoder_families import FAMILIES, require_settings
from fairseq_umt.checkpoints.converters.huggingface_encoder import import_encoder
from fairseq_umt.checkpoints.sentence_head import (
    DENSE_ACTIVATIONS,
    POOLING_MODES,
    DenseModule,
    HeadModule,
    NormalizeModule,
    SentenceHead,
)
from fairseq_umt.errors import InputError, require_choice, require_integer

MODULES_FILE = "modules.json"
_MODEL_CONFIG_FILE = "config_sentence_transformers.json"
# Early releases named this file after the model family. The first that exists is read.
_ENCODER_CONFIG_FILES = (
    "sentence_bert_config.json",
    "sentence_roberta_config.json",
    "sentence_xlm-roberta_config.json",
)
_POOLING_FLAGS = {
    "cls": "pooling_mode_cls_token",
    "max": "pooling_mode_max_tokens",
    "mean": "pooling_mode_mean_tokens",
    "mean_sqrt_len_tokens": "pooling_mode_mean_sqrt_len_tokens",
    "weightedmean": "pooling_mode_weightedmean_tokens",
    "lasttoken": "pooling_mode_lasttoken",
}
# Any other encoder setting must be absent or empty, since it could change the vectors.
_HANDLED_ENCODER_SETTINGS = {
    "max_seq_length",
    "do_lower_case",
    "transformer_task",
    "modality_config",
    "module_output_name",
    "unpad_inputs",
    "query_length",
    "document_length",
}
_TEXT_MODALITY = {"text": {"method": "forward", "method_output_name": "last_hidden_state"}}


def import_sentence_transformer(name: str) -> Checkpoint:
    """Converts the model `name` with its `SentenceHead`, or rejects what it cannot reproduce."""
    directory = hub.fetch_model_files(name, MODULES_FILE, "*config*.json")
    model_config = _read_optional_json(directory / _MODEL_CONFIG_FILE)
    require_settings(model_config, model_type="SentenceTransformer")
    (_, encoder_path), (_, pooling_path), *head_modules = _read_module_list(directory)
    encoder_name = hub.fetch_subdirectory(name, encoder_path)
    encoder_config = _read_encoder_config(directory / encoder_path)
    huggingface_config = hub.read_json(directory / encoder_path / hub.CONFIG_FILE)
    require_choice("model_type", huggingface_config.get("model_type"), FAMILIES)

    pooling_config = hub.read_json(directory / pooling_path / hub.CONFIG_FILE)
    pooling_modes = _parse_pooling_modes(pooling_config)
    family = FAMILIES[huggingface_config["model_type"]]
    dim = family.build_config(huggingface_config).embed_dim * len(pooling_modes)
    modules: list[HeadModule] = []
    for kind, path in head_modules:
        if kind == "Dense":
            modules.append(dense := _read_dense(hub.fetch_subdirectory(name, path), dim))
            dim = len(dense.weight)
        else:
            _require_sentence_input(_read_optional_json(directory / path / hub.CONFIG_FILE))
            modules.append(NormalizeModule())

    prompts = {key: text or "" for key, text in (model_config.get("prompts") or {}).items()}
    if default_prompt_name := model_config.get("default_prompt_name"):
        require_choice("default_prompt_name", default_prompt_name, prompts)
    tokenizer = hub.read_tokenizer(encoder_name)
    require_settings(vars(tokenizer), truncation_side="right")
    if encoder_config.get("do_lower_case"):
        _add_lowercasing(tokenizer)
    max_length = encoder_config.get("max_seq_length") or tokenizer.model_max_length
    require_integer("max_seq_length", max_length, 3)
    output_dim = model_config.get("truncate_dim") or dim
    require_integer("truncate_dim", output_dim, 1)

    model = import_encoder(encoder_name, huggingface_config, tokenizer)
    head = SentenceHead(
        pooling_modes=pooling_modes,
        modules=tuple(modules),
        output_dim=min(output_dim, dim),
        max_length=min(max_length, model.metadata.config.max_positions),
        prompts=prompts,
        default_prompt_name=default_prompt_name,
        include_prompt=pooling_config.get("include_prompt", True),
    )
    return replace(model, path=Path(name), metadata=replace(model.metadata, sentence_head=head))


def write_sentence_head(head: SentenceHead, embed_dim: int, directory: Path) -> None:
    """Adds the files with which sentence-transformers loads the encoder in `directory`."""
    module_list = [{"idx": 0, "name": "0", "path": "", "type": _qualify("Transformer")}]

    def add_module(kind: str, config: Mapping[str, Any]) -> Path:
        index = len(module_list)
        path = directory / f"{index}_{kind}"
        module_list.append(
            {"idx": index, "name": str(index), "path": path.name, "type": _qualify(kind)}
        )
        path.mkdir()
        hub.write_json(path / hub.CONFIG_FILE, config)
        return path

    modes = head.pooling_modes
    add_module(
        "Pooling",
        {
            "word_embedding_dimension": embed_dim,
            "pooling_mode": modes[0] if len(modes) == 1 else modes,
            "include_prompt": head.include_prompt,
        },
    )
    dim = embed_dim * len(modes)
    for module in head.modules:
        if isinstance(module, NormalizeModule):
            add_module("Normalize", {})
            continue
        config = {
            "in_features": dim,
            "out_features": len(module.weight),
            "bias": True,
            "activation_function": f"torch.nn.{module.activation}",
        }
        weights = {"linear.weight": module.weight.clone(), "linear.bias": module.bias.clone()}
        safetensors.torch.save_file(weights, add_module("Dense", config) / "model.safetensors")
        dim = len(module.weight)
    hub.write_json(directory / MODULES_FILE, module_list)
    hub.write_json(directory / _ENCODER_CONFIG_FILES[0], {"max_seq_length": head.max_length})
    hub.write_json(
        directory / _MODEL_CONFIG_FILE,
        {
            "prompts": head.prompts,
            "default_prompt_name": head.default_prompt_name,
            "truncate_dim": head.output_dim if head.output_dim < dim else None,
        },
    )


def _qualify(kind: str) -> str:
    return f"sentence_transformers.models.{kind}"


def _read_optional_json(path: Path) -> dict[str, Any]:
    return hub.read_json(path) if path.is_file() else {}


def _read_module_list(directory: Path) -> list[tuple[str, str]]:
    """Returns each module's class name and subdirectory. Dropout is inactive at inference."""
    modules = []
    for entry in hub.read_json(directory / MODULES_FILE, list):
        if not isinstance(entry, dict) or not {"type", "path"} <= entry.keys():
            raise InputError(f"each module in {MODULES_FILE} needs a type and a path, got {entry}")
        hub.require_relative_path(entry["path"])
        kind = str(entry["type"])
        if kind.startswith("sentence_transformers."):
            kind = kind.rpartition(".")[2]
        if kind != "Dropout":
            modules.append((kind, entry["path"]))
    kinds = [kind for kind, _ in modules]
    if kinds[:2] != ["Transformer", "Pooling"] or {*kinds[2:]} - {"Dense", "Normalize"}:
        raise InputError(
            f"{MODULES_FILE} must list Transformer, Pooling, and then only Dense and Normalize "
            f"modules, got {', '.join(kinds)}; embed with sentence-transformers, and mine with "
            "--vectors"
        )
    return modules


def _read_encoder_config(directory: Path) -> dict[str, Any]:
    configs = (_read_optional_json(directory / file_name) for file_name in _ENCODER_CONFIG_FILES)
    config = next(filter(None, configs), {})
    require_settings(
        config,
        transformer_task="feature-extraction",
        modality_config=_TEXT_MODALITY,
        module_output_name="token_embeddings",
    )
    for key, value in config.items():
        if value and key not in _HANDLED_ENCODER_SETTINGS:
            raise InputError(f"the sentence-transformers setting {key}={value} is not supported")
    return config


def _parse_pooling_modes(config: Mapping[str, Any]) -> tuple[str, ...]:
    flagged_modes = [mode for mode, flag in _POOLING_FLAGS.items() if config.get(flag)]
    modes: Sequence[str] = config.get("pooling_mode") or flagged_modes or ["mean"]
    if not isinstance(modes, list):
        modes = [str(modes)]
    for mode in modes:
        require_choice("pooling_mode", mode, POOLING_MODES)
    return tuple(modes)


def _require_sentence_input(config: Mapping[str, Any]) -> None:
    require_settings(
        config, module_input_name="sentence_embedding", module_output_name="sentence_embedding"
    )


def _read_dense(directory: str, input_dim: int) -> DenseModule:
    config, weights = hub.read_config(directory), hub.read_weights(directory)
    _require_sentence_input(config)
    require_settings(config, use_residual=False)
    activation = str(config.get("activation_function", "torch.nn.Tanh"))
    if activation.startswith("torch.nn."):
        activation = activation.rpartition(".")[2]
    require_choice("activation_function", activation, DENSE_ACTIVATIONS)
    output_dim = config.get("out_features", 0)
    require_integer("out_features", output_dim, 1)
    if not config.get("bias", True):
        weights.setdefault("linear.bias", torch.zeros(output_dim))
    expected = {"linear.weight": (output_dim, input_dim), "linear.bias": (output_dim,)}
    if (shapes := {key: tuple(weight.shape) for key, weight in weights.items()}) != expected:
        raise InputError(f"the Dense module must have the weights {expected}, got {shapes}")
    return DenseModule(weights["linear.weight"].float(), weights["linear.bias"].float(), activation)


def _add_lowercasing(tokenizer: Any) -> None:
    """Lower-casing becomes part of the tokenizer, so training and export apply it too."""
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise InputError(f"do_lower_case=True is not supported with {type(tokenizer).__name__}")
    backend = tokenizer.backend_tokenizer
    steps = filter(None, [normalizers.Lowercase(), backend.normalizer])
    backend.normalizer = normalizers.Sequence(list(steps))
