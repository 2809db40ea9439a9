"""The base class of the translation tasks: parent models, pair datasets and validation."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Optional

import numpy as np
import torch
from fairseq.checkpoint_utils import save_checkpoint
from fairseq.criterions import FairseqCriterion
from fairseq.dataclass import ChoiceEnum
from omegaconf import DictConfig

from fairseq_umt.checkpoints.checkpoint import Checkpoint, CheckpointMetadata
from fairseq_umt.checkpoints.loading import open_model
from fairseq_umt.data.dataset import Direction
from fairseq_umt.data.samplers import BatchLimits
from fairseq_umt.data.translation import ObjectiveDataset, Sample, build_translation_epoch
from fairseq_umt.errors import InputError
from fairseq_umt.generation.validation_set import open_validation_sets
from fairseq_umt.models.umt import UmtModel
from fairseq_umt.nn.transformer import Transformer
from fairseq_umt.tasks.base import EpochBuilder, unwrap_model
from fairseq_umt.tasks.config import UmtTaskConfig, create_flag
from fairseq_umt.tasks.generation import GeneratingTask
from fairseq_umt.tasks.loss_logging import Totals
from fairseq_umt.tasks.step import Log
from fairseq_umt.tasks.validation import TranslationValidator
from fairseq_umt.training.augmentation import augment_datasets
from fairseq_umt.training.inference_model import InferenceModel
from fairseq_umt.training.transfer.embedding_init import EMBEDDING_INIT_METHODS, EmbeddingInit
from fairseq_umt.training.transfer.parent import ParentModel

EmbeddingInitChoice: Any = ChoiceEnum(list(EMBEDDING_INIT_METHODS))


@dataclass
class TranslationBaseConfig(UmtTaskConfig):
    """The flags that the translation tasks share."""

    parent: Optional[str] = create_flag(
        None, "path or hub name of a translation model to transfer from"
    )
    embedding_start: EmbeddingInitChoice = create_flag(
        EmbeddingInit.method, "how new embeddings are derived from the parent's"
    )
    link_rank: int = create_flag(
        EmbeddingInit.rank, "number of alignments that `top` averages; rank that `nth` selects"
    )
    bleu_tokenizer: Optional[str] = create_flag(
        None, "sacreBLEU's tokenizer for validation (default: by the target language)"
    )
    augment_fraction: float = create_flag(
        0.1, "fraction of rows replaced by short phrases, copied spans and case variants"
    )


class TranslationBaseTask(GeneratingTask):
    """A task that trains an encoder-decoder model, and validates it by decoding."""

    def __init__(self, cfg: DictConfig, from_checkpoint: bool = False) -> None:
        super().__init__(cfg, from_checkpoint)
        if not 0 <= (fraction := cfg.augment_fraction) <= 1:
            raise InputError(f"--augment-fraction must be in the range [0, 1], got {fraction}")
        self._inference_model: InferenceModel | None = None
        self._validators: dict[str, TranslationValidator] = {}
        self._has_validated = False

    # Methods for subclasses to implement.

    @property
    def directions(self) -> list[Direction] | None:
        """The directions to train and validate, or None for all."""
        raise NotImplementedError

    def build_objective_datasets(self) -> Iterator[ObjectiveDataset]:
        """Yields a dataset for each objective and corpus, including disabled objectives."""
        raise NotImplementedError

    def build_child_checkpoint(
        self, parent: ParentModel, embedding_init: EmbeddingInit
    ) -> Checkpoint:
        """Returns the initial checkpoint for `--parent`."""
        raise NotImplementedError

    # The model.

    def load_initial_checkpoint(self) -> Checkpoint | None:
        """Returns the child of `--parent` if that is given, or else `--pretrained`."""
        if not self.cfg.parent:
            return super().load_initial_checkpoint()
        if self.cfg.pretrained:
            raise InputError("--parent cannot be combined with --pretrained")
        embedding_init = EmbeddingInit(str(self.cfg.embedding_start), self.cfg.link_rank)
        return self.build_child_checkpoint(ParentModel(open_model(self.cfg.parent)), embedding_init)

    def build_translator_metadata(
        self, initial: CheckpointMetadata, **sizes: Any
    ) -> CheckpointMetadata:
        """Returns `initial` with a decoder, this task's vocabularies, and the config's `sizes`."""
        num_layers = initial.config.decoder_layers or initial.config.encoder_layers
        config = replace(initial.config, decoder_layers=num_layers, head_transform=False, **sizes)
        lengths = (
            (
                dataset.source if config.source_vocab_size and dataset.source else dataset.target
            ).lengths
            for dataset in self._objective_datasets
        )
        max_length = int(max(np.quantile(dataset_lengths, 0.999) for dataset_lengths in lengths))
        return CheckpointMetadata(
            config,
            self.languages,
            self.data.vocabulary,
            min(max_length, config.max_positions // 2),
            directions=self.directions,
            separate_source_vocabulary=self.data.source_vocabulary
            if config.source_vocab_size
            else None,
        )

    # Data.

    @cached_property
    def _objective_datasets(self) -> list[ObjectiveDataset]:
        datasets = [
            dataset
            for dataset in self.build_objective_datasets()
            if self.schedules[dataset.objective].is_ever_active
        ]
        if len(self.languages) < 2 or not datasets:
            raise InputError(
                f"{self.data.path}: needs training text in two languages, "
                "and an objective with a positive weight that uses it"
            )
        return datasets

    def build_pair_datasets(
        self, objective: str, split: str, directions: list[Direction] | None
    ) -> Iterator[ObjectiveDataset]:
        """Yields a dataset for each of `directions` (None for all) that `split` has pairs for."""
        data, get_id = self.data, self.languages.index
        for key in data.find_corpora(split, 2, self.languages):
            for source, target in key.directions:
                if directions is None or (source, target) in directions:
                    sides = data.open_corpus(key, target), get_id(target), (get_id(source),)
                    yield ObjectiveDataset(objective, *sides, data.open_corpus(key, source))

    def get_epoch_builder(self, split: str) -> EpochBuilder:
        """Returns the augmented training batches, or the validation batches of `split`."""
        if split == self.root.dataset.train_subset:
            datasets = augment_datasets(
                self._objective_datasets,
                self.data,
                self.languages,
                self.cfg.augment_fraction,
                self.root.common.seed,
            )
            return partial(
                build_translation_epoch, datasets, self.metadata.config.max_source_length
            )
        return self._get_validator(split).build_epoch

    # Validation.

    def get_inference_model(self, model: UmtModel) -> InferenceModel:
        """Returns the one copy of `model` that validation and back-translation share."""
        if self._inference_model is None:
            self._inference_model = InferenceModel(model, self.get_token_counts(model))
        return self._inference_model

    def get_token_counts(self, model: Transformer) -> torch.Tensor:
        """Returns the training text's counts `[num_languages, vocab_size]` on `model`'s device."""
        counts = self.data.get_token_counts(self.languages)[:, : model.config.vocab_size]
        return torch.tensor(counts, device=model.device)

    def _get_validator(self, split: str) -> TranslationValidator:
        if split not in self._validators:
            sets = open_validation_sets(
                self.data,
                self.languages,
                split,
                self.directions,
                include_round_trips="round_trip" in self.root.checkpoint.best_checkpoint_metric,
                tokenizer=self.cfg.bleu_tokenizer,
            )
            if not sets:
                raise self.build_missing_validation_error()
            self._validators[split] = TranslationValidator(
                sets, self.data.vocabulary, self.languages, split
            )
        return self._validators[split]

    def get_validation_metrics(self, split: str) -> dict[str, bool]:
        scores = dict.fromkeys(self._get_validator(split).metrics, True)
        return scores | {"loss": False, "nll_loss": False}

    def begin_valid_epoch(self, epoch: int, model: UmtModel) -> None:
        """Scores `checkpoint_best.pt` again before a resumed run's first validation.

        The stored `best` may come from another tokenizer or definition of the metric, or predate
        that file if training was killed between writing it and `checkpoint_last.pt`.
        """
        config, dataset_config = self.root.checkpoint, self.root.dataset
        is_resumed = hasattr(save_checkpoint, "best") and not self._has_validated
        self._has_validated = True
        path = Path(config.save_dir, f"checkpoint_best{config.checkpoint_suffix}.pt")
        validator = self._get_validator(dataset_config.valid_subset.split(",")[0])
        if is_resumed and path.is_file() and config.best_checkpoint_metric in validator.metrics:
            checkpoint = Checkpoint.open(path)
            checkpoint.require_vocabulary(self.data)
            best_model = checkpoint.load_model(unwrap_model(model).device, self.precision)
            save_checkpoint.best = validator.score_model(
                InferenceModel(best_model, self.get_token_counts(best_model)),
                config.best_checkpoint_metric,
                BatchLimits(dataset_config.max_tokens_valid, dataset_config.batch_size_valid),
            )

    def valid_step(
        self, sample: Sample, model: UmtModel, criterion: FairseqCriterion
    ) -> tuple[None, int, Log]:
        """Decodes and scores `sample`. Returns no loss, the token count, and the log."""
        inference_model = self.get_inference_model(unwrap_model(model))
        inference_model.sync_weights()
        self._current_validator = self._validators[sample["split"]]
        log = self._current_validator.run_step(sample, inference_model, criterion)
        return None, log["ntokens"], log

    def log_metrics(self, totals: Totals) -> None:
        if "loss/valid" in totals:
            self._current_validator.log_metrics(totals)
