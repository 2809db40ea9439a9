"""The defaults that a task gives fairseq's own flags, and the checks of their values."""

import argparse
import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

import torch
from fairseq.dataclass.configs import FairseqConfig
from fairseq.dataclass.initialize import add_defaults
from fairseq.dataclass.utils import gen_parser_from_dataclass
from fairseq.registry import REGISTRIES
from omegaconf import DictConfig, OmegaConf

from fairseq_umt.errors import InputError
from fairseq_umt.generation.greedy import DEFAULT_LENGTH_LIMIT
from fairseq_umt.nn.config import TransformerConfig
from fairseq_umt.tasks.commands import read_task_name
from fairseq_umt.tasks.flags import DECODING, TRAINING, Command, check_flags

logger = logging.getLogger(__name__)

_AUTO_LEARNING_RATE = -1.0  # replaced once the model's embed_dim is known
_DEFAULT_PATIENCE = 10
_MIN_TOKENS_PER_UPDATE = 250
_VALIDATION_TOKENS = 8192
# The defaults that replace fairseq's, for argparse and Hydra alike. Each task adds its own.
_DEFAULTS: dict[Command, dict[str, Any]] = {
    TRAINING | Command.VALIDATE | DECODING: {
        "num_workers": 0,  # a batch is one gather, and cheaper to build than to transfer
        "data_buffer_size": 0,
        "required_batch_size_multiple": 1,
    },
    TRAINING: {
        "optimizer": "umt_adam",
        "lr_scheduler": "umt_schedule",
        "lr": [_AUTO_LEARNING_RATE],
        "clip_norm": 1.0,
        "max_tokens_valid": _VALIDATION_TOKENS,
        "ddp_backend": "legacy_ddp",
    },
    Command.VALIDATE: {"max_tokens": _VALIDATION_TOKENS},
    DECODING: {"max_len_a": DEFAULT_LENGTH_LIMIT.ratio, "max_len_b": DEFAULT_LENGTH_LIMIT.extra},
    Command.GENERATE: {"scoring": "sacrebleu"},
}
# A parser belongs to the command of the first of these fields that it has.
_IDENTIFYING_FIELDS = {
    "input": Command.INTERACTIVE,
    "beam": Command.GENERATE,
    "max_update": Command.TRAIN,
    "model_overrides": Command.VALIDATE,
}


def _get_defaults(command: Command, training: Mapping[str, Any]) -> dict[str, Any]:
    defaults: dict[str, Any] = {}
    for commands, values in [*_DEFAULTS.items(), (TRAINING, training)]:
        if command in commands:
            defaults |= values
    return defaults


def set_defaults(
    parser: argparse.ArgumentParser, training: Mapping[str, Any], task_flags: Sequence[str]
) -> None:
    """Sets the defaults of a fairseq command's parser, and makes it reject unsupported flags.

    `training` has the task's own training defaults, and `task_flags` the fields that it supports
    beyond those of `flags.SUPPORTED_COMMANDS`.
    """
    field = next((key for key in _IDENTIFYING_FIELDS if parser.get_default(key) is not None), None)
    if field is None:  # fairseq-preprocess
        return
    command = _IDENTIFYING_FIELDS[field]
    defaults = _get_defaults(command, training)
    if command is Command.TRAIN:
        defaults |= _get_distributed_defaults()
    parser.set_defaults(**defaults)

    def parse_and_check(arguments: Sequence[str] | None = None) -> argparse.Namespace:
        # fairseq adds a component's flags only if it was selected before the task set its defaults.
        selected, _ = parser.parse_known_args(arguments)
        for name, registry in REGISTRIES.items():
            if name in defaults and getattr(selected, name) == defaults[name]:
                gen_parser_from_dataclass(parser, registry["dataclass_registry"][defaults[name]]())
        args = argparse.ArgumentParser.parse_args(parser, arguments)
        default_args, _ = parser.parse_known_args([args.data])
        supported = [*task_flags, *_get_text_processing_fields(args)]
        check_flags(command, vars(args), vars(default_args), supported)
        if command is Command.GENERATE and args.scoring == "sacrebleu":
            # The task chooses the tokenizer unless one was given, even if that is the default.
            provided = argparse.Namespace(sacrebleu_tokenizer=None)
            args.bleu_tokenizer = parser.parse_known_args(arguments, provided)[
                0
            ].sacrebleu_tokenizer
        if command is Command.VALIDATE and args.path:
            stored = read_task_name(args.path)  # fairseq-validate always builds the stored task
            if stored not in (None, args.task):
                raise InputError(f"{args.path}: requires --task {stored}, got {args.task}")
        return args

    parser.parse_args = parse_and_check  # type: ignore[method-assign, assignment]


def _get_text_processing_fields(args: argparse.Namespace) -> list[str]:
    configs = (
        REGISTRIES[name]["dataclass_registry"].get(getattr(args, name))
        for name in ("scoring", "tokenizer")
    )
    return [field.name for config in configs if config for field in fields(config)]


def _get_distributed_defaults() -> dict[str, Any]:
    """fairseq reads torchrun's environment only on machines with at least two GPUs."""
    defaults: dict[str, Any] = {} if torch.cuda.is_available() else {"distributed_backend": "gloo"}
    if int(os.environ.get("WORLD_SIZE", 1)) > 1 and {"RANK", "MASTER_ADDR"} <= os.environ.keys():
        defaults |= {
            "distributed_world_size": int(os.environ["WORLD_SIZE"]),
            "distributed_rank": int(os.environ["RANK"]),
            "device_id": int(os.environ.get("LOCAL_RANK", 0)),
            "distributed_init_method": "env://",
            "distributed_no_spawn": True,
        }
    return defaults


def set_hydra_defaults(
    root: DictConfig, training: Mapping[str, Any], task_flags: Sequence[str]
) -> None:
    """Like `set_defaults`, for fairseq-hydra-train: replaces values left at fairseq's default."""
    is_hydra = root.get("job_logging_cfg") is not None or root.common.reset_logging
    if not is_hydra and (root.optimizer or root.common_eval.path):
        return
    native = OmegaConf.structured(FairseqConfig)
    sections = [name for name in native if OmegaConf.is_dict(OmegaConf.select(native, str(name)))]
    defaults = {name: value for section in sections for name, value in native[section].items()}
    overrides = _get_defaults(Command.HYDRA_TRAIN, training)
    for name, value in overrides.items():
        if name in REGISTRIES:
            if not root[name] or root[name]._name == REGISTRIES[name]["default"]:
                root[name] = {"_name": value}
            continue
        section = next(section for section in sections if name in root[section])
        if root[section][name] == defaults[name]:
            root[section][name] = value
    add_defaults(root)

    values = {name: root[name]._name for name in REGISTRIES if root.get(name)}
    for section in [*sections, "task"]:
        values |= {name: value for name, value in root[section].items() if name != "_name"}
    check_flags(Command.HYDRA_TRAIN, values, defaults | overrides, task_flags)


def resolve_training_config(root: DictConfig, criterion: str) -> None:
    """Checks a training run, and enables early stopping if it has no other stopping condition."""
    if root.criterion._name != criterion:
        raise InputError(
            f"--criterion {root.criterion._name} is not supported by this task; "
            f"expected {criterion}"
        )
    distributed = root.distributed_training
    if distributed.ddp_backend not in ("legacy_ddp", "no_c10d"):
        raise InputError(f"--ddp-backend must be legacy_ddp, got {distributed.ddp_backend}")

    checkpoint, limits = root.checkpoint, root.optimization
    if checkpoint.patience < 0 and not (
        limits.max_update or limits.max_epoch or limits.stop_time_hours
    ):
        checkpoint.patience = _DEFAULT_PATIENCE
    tokens = (
        (root.dataset.max_tokens or _MIN_TOKENS_PER_UPDATE)
        * limits.update_freq[-1]
        * distributed.distributed_world_size
    )
    if tokens < _MIN_TOKENS_PER_UPDATE:
        logger.warning(
            "updates of %d tokens rarely learn; raise --max-tokens or --update-freq", tokens
        )


def resolve_checkpoint_metric(root: DictConfig, higher_is_better: Mapping[str, bool]) -> None:
    """Validates `--best-checkpoint-metric` against the reported metrics, and sets its direction."""
    metric = root.checkpoint.best_checkpoint_metric
    if metric not in higher_is_better:
        raise InputError(
            f"--best-checkpoint-metric {metric} is not reported for this data; "
            f"choose from {', '.join(higher_is_better)}"
        )
    if root.checkpoint.maximize_best_checkpoint_metric and not higher_is_better[metric]:
        raise InputError(
            f"--maximize-best-checkpoint-metric cannot be used with {metric}, where lower is better"
        )
    root.checkpoint.maximize_best_checkpoint_metric = higher_is_better[metric]


def resolve_learning_rate(root: DictConfig, config: TransformerConfig) -> None:
    """Sets the default learning rate, which is inversely proportional to `embed_dim`."""
    if list(root.optimization.lr) == [_AUTO_LEARNING_RATE]:
        for settings in (root.optimization, root.optimizer, root.lr_scheduler):
            if hasattr(settings, "lr"):
                settings.lr = [(0.08 if config.post_norm else 0.4) / config.embed_dim]
