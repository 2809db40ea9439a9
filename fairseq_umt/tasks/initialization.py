"""Selects a training run's initial model: resumed, pretrained or randomly initialized."""

import logging
import os
import shutil
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

import torch.distributed
from omegaconf import DictConfig

from fairseq_umt.checkpoints.checkpoint import Checkpoint, CheckpointMetadata, load_state
from fairseq_umt.checkpoints.loading import open_model
from fairseq_umt.checkpoints.trimming import restrict_vocabulary
from fairseq_umt.data.dataset import PreparedDataset
from fairseq_umt.data.vocabulary import Vocabulary
from fairseq_umt.errors import InputError
from fairseq_umt.models.umt import get_requested_dimensions
from fairseq_umt.nn.config import PRESETS, TransformerConfig
from fairseq_umt.nn.transformer import Transformer
from fairseq_umt.storage.atomic import atomic_write
from fairseq_umt.training.freezing import find_frozen_parameters

logger = logging.getLogger(__name__)


def resolve_initial_model(
    root: DictConfig,
    data: PreparedDataset,
    languages: list[str],
    build_metadata: Callable[[CheckpointMetadata], CheckpointMetadata],
    load_initial_checkpoint: Callable[[], Checkpoint | None],
) -> tuple[CheckpointMetadata, Checkpoint | None]:
    """Returns the model's metadata, and the checkpoint to copy weights from, if any.

    When training resumes there is none, because fairseq loads the weights itself.
    """
    if root.model._name not in ("umt", *PRESETS):
        raise InputError(
            f"--arch must be umt or one of {', '.join(PRESETS)}, got {root.model._name}"
        )
    sizes = get_requested_dimensions(root.model)
    _repair_truncated_checkpoints(root)
    if path := _find_checkpoint_to_restore(root):
        restored = Checkpoint.open(path)
        restored.require_vocabulary(data)
        _require_sizes(restored, sizes)
        stored = restored.metadata
        if stored.languages != languages or build_metadata(stored).config != stored.config:
            raise InputError(
                f"{path}: is from another task, "
                f"or its languages are not {','.join(languages)}; "
                "to initialize from it, pass it as --pretrained with a new --save-dir"
            )
        return replace(stored, directions=build_metadata(stored).directions), None
    if pretrained := load_initial_checkpoint():
        _require_sizes(pretrained, sizes)
        pretrained.require_vocabulary(data)
        return build_metadata(pretrained.metadata), pretrained
    if len(sizes) < 3:
        raise InputError(
            "--arch umt requires --pretrained, --parent, or --layers, --width and --heads; "
            f"or choose from {', '.join(PRESETS)}"
        )
    config = TransformerConfig.from_dimensions(
        len(data.vocabulary), len(languages), sizes["layers"], sizes["width"], sizes["heads"]
    )
    return build_metadata(
        CheckpointMetadata(config, languages, data.vocabulary, config.max_positions // 2)
    ), None


def check_optimizer_state(root: DictConfig, model: Transformer) -> None:
    """Rejects resuming with optimizer state that belongs to other trainable parameters."""
    path, checkpoint_config = _find_checkpoint_to_restore(root), root.checkpoint
    is_finetuning = checkpoint_config.finetune_from_model and path == Path(
        checkpoint_config.finetune_from_model
    )
    if path is None or checkpoint_config.reset_optimizer or is_finetuning:
        return
    state = load_state(path)
    if "last_optimizer_state" not in state:
        return
    stored, requested = state["cfg"]["task"].get("freeze"), root.task.freeze
    stored_names, requested_names = (
        find_frozen_parameters(model, parts.split(",") if parts else [])
        for parts in (stored, requested)
    )
    if stored_names != requested_names:
        raise InputError(
            f"{path}: its optimizer state is for --freeze '{stored or ''}', got "
            f"'{requested or ''}'; pass the stored value, or --reset-optimizer to discard the state"
        )


def open_pretrained(name: str, vocabulary: Vocabulary) -> Checkpoint:
    """Opens model `name`, trimming an imported encoder to `vocabulary` if that is a subset."""
    model = open_model(name)
    model_vocabulary = model.metadata.vocabulary
    is_trimmed = model.metadata.huggingface_config and {*vocabulary.subwords} <= {
        *model_vocabulary.subwords
    }
    return restrict_vocabulary(model, vocabulary) if is_trimmed else model


def _require_sizes(checkpoint: Checkpoint, sizes: Mapping[str, int]) -> None:
    config = checkpoint.metadata.config
    actual = {"layers": config.encoder_layers, "width": config.embed_dim, "heads": config.num_heads}
    for name, size in sizes.items():
        if actual[name] != size:
            raise InputError(
                f"{checkpoint.path}: has {name} {actual[name]}, not {size}; "
                "pass `--arch umt` to use the checkpoint's sizes"
            )


def _repair_truncated_checkpoints(root: DictConfig) -> None:
    """fairseq writes a checkpoint atomically, but a kill can truncate its copies of it."""
    if root.distributed_training.distributed_rank == 0:
        paths = sorted(Path(root.checkpoint.save_dir).glob("checkpoint*.pt"), key=os.path.getmtime)
        intact = [path for path in paths if zipfile.is_zipfile(path)]
        for path in paths:
            if (
                intact
                and path not in intact
                and path.stem in ("checkpoint_last", "checkpoint_best")
            ):
                logger.warning("%s is truncated; replacing it with %s", path, intact[-1].name)
                with atomic_write(path) as copy:
                    shutil.copyfile(intact[-1], copy)
    if torch.distributed.is_initialized():
        torch.distributed.barrier()


def _find_checkpoint_to_restore(root: DictConfig) -> Path | None:
    """Returns the checkpoint that fairseq-train is about to load, if any."""
    checkpoint_config = root.checkpoint
    suffix = checkpoint_config.checkpoint_suffix
    last_path = Path(checkpoint_config.save_dir, f"checkpoint_last{suffix}.pt")
    if checkpoint_config.restore_file != "checkpoint_last.pt":
        flag, name = "--restore-file", checkpoint_config.restore_file.replace(".pt", f"{suffix}.pt")
    elif last_path.exists():
        return last_path
    elif checkpoint_config.continue_once:
        flag, name = "--continue-once", checkpoint_config.continue_once
    elif checkpoint_config.finetune_from_model:
        flag, name = "--finetune-from-model", checkpoint_config.finetune_from_model
    else:
        return None
    if Path(name).is_file():
        return Path(name)
    if Path(name).resolve() == last_path.resolve():  # the first start of a restartable job
        return None
    raise InputError(f"{flag} must be a checkpoint file, got {name}")
