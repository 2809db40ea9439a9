"""Cross-lingual pretraining of an encoder (Lample and Conneau 2019)."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Optional

import numpy as np
import torch
from fairseq.criterions import FairseqCriterion
from fairseq.tasks import register_task
from omegaconf import DictConfig

from fairseq_umt.checkpoints.checkpoint import CheckpointMetadata
from fairseq_umt.checkpoints.sentence_head import SentenceHead
from fairseq_umt.data.translation import Sample
from fairseq_umt.embeddings.sentence.pooling import select_layer
from fairseq_umt.embeddings.sentence.whitening import estimate_whitening_matrix
from fairseq_umt.errors import InputError
from fairseq_umt.models.umt import UmtModel
from fairseq_umt.nn.transformer import HiddenStates
from fairseq_umt.ops.device import select_device
from fairseq_umt.tasks.base import EpochBuilder, UmtTask, unwrap_model
from fairseq_umt.tasks.config import UmtTaskConfig, create_flag
from fairseq_umt.tasks.loss_logging import Totals
from fairseq_umt.tasks.pretraining_batches import PretrainingBatches
from fairseq_umt.tasks.pretraining_validation import compute_matching_scores, log_prediction_metrics
from fairseq_umt.tasks.step import Log
from fairseq_umt.training.objectives.batch import Objective
from fairseq_umt.training.objectives.contrastive import Contrastive
from fairseq_umt.training.objectives.masked_lm import MaskedLm
from fairseq_umt.training.objectives.schedule import WeightSchedule


@dataclass
class XlmPretrainConfig(UmtTaskConfig):
    """The flags of `xlm_pretrain`."""

    mlm_weight: str = create_flag(
        "1", "loss weight of masked LM: a number, or update:weight points"
    )
    tlm_weight: str = create_flag("1", "loss weight of translation LM on real and synthetic pairs")
    contrastive_weight: str = create_flag("0", "loss weight of in-batch translation retrieval")
    contrastive_temperature: float = create_flag(0.1, "softmax temperature of the cosines")
    tokens_per_sample: int = create_flag(256, "tokens in a window of running text")
    sampling_exponent: float = create_flag(
        0.5, "a language's probability is proportional to size ** exponent"
    )
    mask_share: float = create_flag(0.15, "fraction of tokens to predict")
    mask_whole_words: bool = create_flag(False, "mask whole words instead of subwords")
    matching_layer: Optional[int] = create_flag(
        None, "encoder layer for sentence matching and the contrastive loss"
    )


@register_task("xlm_pretrain", dataclass=XlmPretrainConfig)
class XlmPretrainTask(UmtTask):
    """Trains an encoder with MLM, TLM and contrastive objectives. See `UmtTask` for methods."""

    training_defaults: ClassVar[dict[str, Any]] = {"criterion": "umt_masked_lm", "max_tokens": 4096}
    validates_on_monolingual_splits = True

    def __init__(self, cfg: DictConfig, from_checkpoint: bool = False) -> None:
        super().__init__(cfg, from_checkpoint)
        if self.is_generating:
            raise InputError(
                "xlm_pretrain does not translate; pass --task unsupervised_translation"
            )
        for name, constraint, is_valid in (
            ("mask_share", "in the range (0, 1]", 0 < cfg.mask_share <= 1),
            ("sampling_exponent", "at least 0", cfg.sampling_exponent >= 0),
            ("tokens_per_sample", "at least 2", cfg.tokens_per_sample >= 2),
            ("contrastive_temperature", "positive", cfg.contrastive_temperature > 0),
        ):
            if not is_valid:
                flag = name.replace("_", "-")
                raise InputError(f"--{flag} must be {constraint}, got {cfg[name]}")
        self._validation_split = ""

    @cached_property
    def schedules(self) -> dict[str, WeightSchedule]:
        return {
            name: WeightSchedule(self.cfg[f"{name}_weight"], f"--{name}-weight")
            for name in ("mlm", "tlm", "contrastive")
        }

    def build_metadata(self, initial: CheckpointMetadata) -> CheckpointMetadata:
        # An imported encoder gains no language embedding, so that it can be exported.
        num_languages = len(self.languages) if initial.config.num_languages else 0
        config = replace(initial.config, decoder_layers=0, num_languages=num_languages)
        return replace(initial, config=config, languages=self.languages)

    def build_criterion(self, cfg: DictConfig, **options: bool) -> FairseqCriterion:
        """Builds the criterion, with unigram priors unless the model is imported."""
        criterion = super().build_criterion(cfg, **options)
        if self.metadata.huggingface_config is None:  # an imported model was trained without them
            counts = torch.from_numpy(self.data.get_token_counts(self.languages)).float()
            criterion.set_unigram_priors(counts.to(select_device(self.root.common.cpu)))
        return criterion

    def build_objectives(self, model: UmtModel) -> dict[str, Objective]:
        objectives: dict[str, Objective] = dict.fromkeys(("mlm", "tlm"), self._masked_lm)
        if self.schedules["contrastive"].is_ever_active:
            layer, head = self._select_sentence_vectors(model)
            texts = [*self._batches.get_texts("train", "synthetic").values()]
            objectives["contrastive"] = Contrastive(
                layer,
                estimate_whitening_matrix(model, texts, layer, head),
                self.cfg.contrastive_temperature,
                head or HiddenStates.pool,
            )
        return objectives

    def _select_sentence_vectors(self, model: UmtModel) -> tuple[int, SentenceHead | None]:
        """Returns the layer to pool, and a sentence-transformers model's head if it applies."""
        head = self.metadata.sentence_head
        if head and self.cfg.matching_layer is None:
            return model.config.encoder_layers, head.to(model.device)
        return select_layer(model.config, self.cfg.matching_layer), None

    @cached_property
    def _masked_lm(self) -> MaskedLm:
        word_start_mask = self.data.get_word_start_mask(self.languages)
        if not self.cfg.mask_whole_words:
            word_start_mask = np.ones_like(word_start_mask)
        device = select_device(self.root.common.cpu)
        return MaskedLm(self.cfg.mask_share, torch.from_numpy(word_start_mask).to(device))

    @cached_property
    def _batches(self) -> PretrainingBatches:
        return PretrainingBatches(
            self.data,
            self.languages,
            self.metadata.config,
            [name for name, schedule in self.schedules.items() if schedule.is_ever_active],
            self.cfg.tokens_per_sample,
            self.cfg.sampling_exponent,
        )

    def get_epoch_builder(self, split: str) -> EpochBuilder:
        return (
            self._batches.build_training_epoch
            if split == self.root.dataset.train_subset
            else partial(self._batches.build_validation_epoch, split)
        )

    def get_validation_metrics(self, split: str) -> dict[str, bool]:
        names = self._batches.get_validation_names(split)
        if not names:
            raise self.build_missing_validation_error()
        select_layer(self.metadata.config, self.cfg.matching_layer)
        suffixes = ["", *(f"_{name}" for name in names)]
        matching = [f"matching_{name}" for name in self._batches.get_pairs(split)]
        minimized = ["loss", "nll_loss", *(f"ppl{suffix}" for suffix in suffixes)]
        maximized = [*(f"accuracy{suffix}" for suffix in suffixes), *matching]
        if matching:
            maximized.append("matching")
        return dict.fromkeys(minimized, False) | dict.fromkeys(maximized, True)

    def valid_step(
        self, sample: Sample, model: UmtModel, criterion: FairseqCriterion
    ) -> tuple[None, int, Log]:
        """Scores `sample` under fixed masks. Returns no loss, the token count, and the log."""
        model, self._validation_split = unwrap_model(model), sample["split"]
        ((name, batch),) = sample["blocks"].items()
        masked = self._masked_lm(batch, batch["ids"].new_zeros(1))  # the same masks each time
        _, (sums,) = criterion(model, [masked], torch.ones(1, device=model.device))
        # Ranks sum their logs by position, so every batch must report every key.
        log: Log = {f"loss/_{group}": torch.zeros_like(sums) for group in sample["names"]}
        log[f"loss/_{name}"] = sums
        log["nsentences"], log["ntokens"] = sample["sizes"][name]
        return None, log["ntokens"], log

    def log_metrics(self, totals: Totals) -> None:
        sums = {
            key.removeprefix("loss/"): value
            for key, value in totals.items()
            if key.startswith("loss/")
        }
        by_language = {name: value for name, value in sums.items() if name not in self.schedules}
        log_prediction_metrics({"": np.sum([*sums.values()], axis=0).tolist()} | by_language)

    def post_validate(self, model: UmtModel, stats: dict[str, Any], _: object) -> None:
        """Adds the sentence matching accuracies to `stats`."""
        if pairs := self._batches.get_pairs(self._validation_split):
            stats.update(
                compute_matching_scores(model, pairs, *self._select_sentence_vectors(model))
            )
