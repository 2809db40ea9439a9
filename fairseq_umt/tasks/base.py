"""The base class that connects the plugin's model, batches and training step to fairseq."""

import argparse
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, cast

from fairseq import utils
from fairseq.criterions import FairseqCriterion
from fairseq.data.iterators import EpochBatchIterator
from fairseq.optim import FairseqOptimizer
from fairseq.tasks import FairseqTask
from omegaconf import DictConfig

from fairseq_umt.checkpoints.checkpoint import Checkpoint, CheckpointMetadata
from fairseq_umt.data.dataset import PreparedDataset, get_language_id
from fairseq_umt.data.samplers import BatchLimits
from fairseq_umt.data.translation import EpochBatches, Sample
from fairseq_umt.errors import InputError
from fairseq_umt.models.umt import UmtConfig, UmtModel
from fairseq_umt.ops.device import select_device, select_dtype
from fairseq_umt.tasks import settings
from fairseq_umt.tasks.initialization import (
    check_optimizer_state,
    open_pretrained,
    resolve_initial_model,
)
from fairseq_umt.tasks.iterator import build_epoch_iterator
from fairseq_umt.tasks.loss_logging import Totals, log_losses, remove_unused_meters, sum_logs
from fairseq_umt.tasks.step import Log, TrainingStep
from fairseq_umt.training.freezing import freeze_parameters
from fairseq_umt.training.initialization import load_pretrained_weights
from fairseq_umt.training.objectives.batch import Objective
from fairseq_umt.training.objectives.schedule import WeightSchedule

EpochBuilder = Callable[[BatchLimits, int, int], EpochBatches]  # also takes the seed and the epoch


class UmtTask(FairseqTask):
    """The base class of the plugin's tasks. A split's "dataset" is its `EpochBuilder`."""

    training_defaults: ClassVar[dict[str, Any]]
    accepts_unidirectional_data: ClassVar[bool] = False
    extra_flags: ClassVar[tuple[str, ...]] = ()  # supported beyond `flags.SUPPORTED_COMMANDS`
    validates_on_monolingual_splits: ClassVar[bool] = False

    @classmethod
    def add_args(cls, parser: argparse.ArgumentParser) -> None:
        """Adds the task's flags, and replaces the defaults of fairseq's."""
        super().add_args(parser)
        settings.set_defaults(parser, cls.training_defaults, cls.extra_flags)

    def __init__(self, cfg: DictConfig, from_checkpoint: bool = False) -> None:
        super().__init__(cfg)
        self.root = cast(DictConfig, cfg._get_root())  # all of fairseq's settings
        if not from_checkpoint:
            settings.set_hydra_defaults(self.root, self.training_defaults, self.extra_flags)
        self.data = PreparedDataset.open(Path(cfg.data))
        self.languages = sorted(set(cfg.langs.split(","))) if cfg.langs else self.data.languages
        for language in self.languages:
            get_language_id(self.data.languages, language, self.data.path)
        self.precision = select_dtype(select_device(self.root.common.cpu), str(cfg.precision))
        self.metadata: CheckpointMetadata
        self._step: TrainingStep | None = None
        self.is_generating = self.root.optimizer is None
        if not (self.accepts_unidirectional_data or self.is_generating):
            self.data.require_joint_vocabulary()
        paths = self.root.common_eval.path
        self.checkpoints = (
            [Checkpoint.open(Path(path)) for path in utils.split_paths(paths)] if paths else []
        )
        for checkpoint in self.checkpoints:
            if self.is_generating:
                checkpoint.require_decoder()
            checkpoint.require_vocabulary(self.data)

    # Methods for subclasses to implement.

    @cached_property
    def schedules(self) -> Mapping[str, WeightSchedule]:
        """The weight schedule of each objective."""
        raise NotImplementedError

    def build_objectives(self, model: UmtModel) -> Mapping[str, Objective]:
        """Returns the objectives by name. Called once `model` is on its device."""
        raise NotImplementedError

    def get_epoch_builder(self, split: str) -> EpochBuilder:
        """Returns the function that builds one epoch of batches of `split`."""
        raise NotImplementedError

    def get_validation_metrics(self, split: str) -> dict[str, bool]:
        """Maps each metric that validation reports on `split` to whether higher is better."""
        raise NotImplementedError

    def build_metadata(self, initial: CheckpointMetadata) -> CheckpointMetadata:
        """Returns the metadata of this task's model, given the default or pretrained `initial`."""
        raise NotImplementedError

    def log_metrics(self, totals: Totals) -> None:
        """Logs the task's own metrics from the summed logs."""
        raise NotImplementedError

    def before_update(self, model: UmtModel, update: int) -> None:
        """Runs per-update work that cannot be captured in a CUDA graph."""

    # The model.

    def state_dict(self) -> dict[str, Any]:
        """Returns the metadata that fairseq stores in each checkpoint."""
        return self.metadata.to_state()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Called before a model is built from a checkpoint, but not when training resumes."""
        self.metadata = CheckpointMetadata.from_state(state_dict, self.root.common_eval.path)

    def build_model(self, cfg: UmtConfig, from_checkpoint: bool = False) -> UmtModel:
        """Builds the model, and for training also resolves the settings that depend on it."""
        if from_checkpoint:
            model = UmtModel(self.metadata, cfg.dropout)
        else:
            settings.resolve_training_config(self.root, self.training_defaults["criterion"])
            model = self._build_training_model(cfg)
            if not self.root.dataset.disable_validation:
                for split in self.root.dataset.valid_subset.split(","):
                    self._check_validation_split(split)
                    settings.resolve_checkpoint_metric(
                        self.root, self.get_validation_metrics(split)
                    )
            settings.resolve_learning_rate(self.root, model.config)
        model.precision = self.precision
        self.languages = self.metadata.languages
        return model

    def _build_training_model(self, cfg: UmtConfig) -> UmtModel:
        self.metadata, pretrained = resolve_initial_model(
            self.root, self.data, self.languages, self.build_metadata, self.load_initial_checkpoint
        )
        model = UmtModel(self.metadata, cfg.dropout)
        if pretrained:
            load_pretrained_weights(model, self.languages, pretrained)
        if self.cfg.freeze:
            freeze_parameters(model, self.cfg.freeze.split(","))
        check_optimizer_state(self.root, model)
        return model

    def load_initial_checkpoint(self) -> Checkpoint | None:
        """Returns the checkpoint to initialize from, or None for random initialization."""
        name = self.cfg.pretrained
        return open_pretrained(name, self.data.vocabulary) if name else None

    # Data.

    def has_sharded_data(self, split: str) -> bool:
        """Returns False: one epoch builder serves all epochs."""
        return False

    def load_dataset(self, split: str, **_: object) -> None:
        """Registers the epoch builder of `split`."""
        if self.checkpoints:  # fairseq-validate
            self._check_validation_split(split)
        self.datasets[split] = self.get_epoch_builder(split)

    def _check_validation_split(self, split: str) -> None:
        language_counts = (1, 2) if self.validates_on_monolingual_splits else (2,)
        available = {"valid"} | {
            key.split
            for key in self.data.corpus_keys
            if {*key.languages} <= {*self.languages}
            and (len(key.languages) in language_counts or key.split == "heldout")
        }
        available -= {"train", self.root.dataset.train_subset}
        if split not in available:
            raise InputError(
                f"--valid-subset must be one of {', '.join(sorted(available))} "
                f"for {self.data.path}, got '{split}'"
            )

    def dataset(self, split: str) -> EpochBuilder:
        """Returns the epoch builder that `load_dataset` registered."""
        return self.datasets[split]

    def get_batch_iterator(
        self,
        dataset: EpochBuilder,
        max_tokens: int | None = None,
        max_sentences: int | None = None,
        seed: int = 1,
        num_shards: int = 1,
        shard_id: int = 0,
        epoch: int = 1,
        num_workers: int = 0,
        data_buffer_size: int = 0,
        **_: object,
    ) -> EpochBatchIterator:
        """Returns one shard's iterator over the batches of `epoch`."""
        batches = dataset(BatchLimits(max_tokens, max_sentences), seed, epoch)
        if dataset is self.datasets.get(self.root.dataset.train_subset):
            self._dummy_batch = batches[0]
        return build_epoch_iterator(
            batches, seed, epoch, num_shards, shard_id, num_workers, data_buffer_size
        )

    def build_missing_validation_error(self) -> InputError:
        """Returns the error for a data directory without validation text."""
        flags = "--valid" if self.accepts_unidirectional_data else "--valid or --mono"
        return InputError(
            f"{self.data.path}: has nothing to validate on; prepare it with {flags}, "
            "or pass --disable-validation"
        )

    # Training.

    def train_step(
        self,
        sample: Sample,
        model: UmtModel,
        criterion: FairseqCriterion,
        optimizer: FairseqOptimizer,
        update_num: int,
        ignore_grad: bool = False,
    ) -> tuple[None, float, Log]:
        """Accumulates gradients. Returns no loss, the gradient's denominator, and the log."""
        if self._step is None:  # the parameters have their final addresses only now
            unwrapped = unwrap_model(model)
            self._step = TrainingStep(
                unwrapped,
                criterion,
                optimizer,
                self.build_objectives(unwrapped),
                self.schedules,
                self.root.common.seed,
                use_graphs=not self.cfg.no_cuda_graphs,
            )
        if ignore_grad:  # fairseq's dummy batch for an exhausted shard may be a validation batch
            device = unwrap_model(model).device
            sample = utils.apply_to_sample(lambda tensor: tensor.to(device), self._dummy_batch())
        self.before_update(unwrap_model(model), update_num)
        return None, *self._step(sample, update_num, ignore_grad)

    def reduce_metrics(self, logging_outputs: list[Log], criterion: FairseqCriterion) -> None:
        """Sums the logs of all batches and ranks, and reports them to fairseq's meters."""
        totals = sum_logs(logging_outputs)
        log_losses(totals, self.schedules)
        self.log_metrics(totals)
        remove_unused_meters()


def unwrap_model(model: Any) -> UmtModel:
    """Returns `model` without its distributed wrappers, which only need the gradients."""
    return next(module for module in model.modules() if isinstance(module, UmtModel))
