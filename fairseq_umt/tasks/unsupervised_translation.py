"""Translation trained on monolingual text, and on any available pairs."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import permutations
from typing import Any, ClassVar, Optional

import numpy as np
import torch
from fairseq.tasks import register_task
from omegaconf import DictConfig

from fairseq_umt.checkpoints.checkpoint import Checkpoint, CheckpointMetadata
from fairseq_umt.data.dataset import Direction
from fairseq_umt.data.samplers import BatchLimits, sample_indices
from fairseq_umt.data.translation import ObjectiveDataset, build_translation_epoch
from fairseq_umt.errors import InputError
from fairseq_umt.generation.greedy import LengthLimit
from fairseq_umt.models.umt import UmtModel
from fairseq_umt.ops.noise import NoiseConfig
from fairseq_umt.tasks.bt_filtering import FilterBuilder, ScoringConfig
from fairseq_umt.tasks.config import create_flag
from fairseq_umt.tasks.loss_logging import Totals, log_mean
from fairseq_umt.tasks.translation import TranslationBaseConfig, TranslationBaseTask
from fairseq_umt.training.bt_filtering.filter import BackTranslationFilter
from fairseq_umt.training.inference_model import InferenceModel
from fairseq_umt.training.objectives.back_translation import BackTranslation
from fairseq_umt.training.objectives.batch import Objective
from fairseq_umt.training.objectives.denoising import Denoising
from fairseq_umt.training.objectives.schedule import WeightSchedule
from fairseq_umt.training.objectives.supervised import build_supervised_pairs
from fairseq_umt.training.transfer.child import build_joint_child
from fairseq_umt.training.transfer.embedding_init import EmbeddingInit
from fairseq_umt.training.transfer.parent import ParentModel

logger = logging.getLogger(__name__)

_SENTENCES_PER_COLLAPSE_CHECK = 20_000
_CALIBRATION_BATCHES = 64
_SELF_SUPERVISED_OBJECTIVES = "denoising", "back_translation", "cross_translation"
_OBJECTIVES = *_SELF_SUPERVISED_OBJECTIVES, "supervised", "mined", "synthetic"


@dataclass
class UnsupervisedTranslationConfig(TranslationBaseConfig, ScoringConfig):
    """The flags of `unsupervised_translation`."""

    directions: Optional[str] = create_flag(
        None, "directions to train, such as de-en,en-de (default: all)"
    )
    denoising_weight: str = create_flag(
        "0:1,100000:0.1,300000:0", "loss weight: a number, or update:weight points"
    )
    back_translation_weight: str = create_flag(
        "1", "loss weight: a number, or update:weight points"
    )
    supervised_weight: str = create_flag("1", "loss weight of real pairs")
    cross_translation_weight: str = create_flag(
        "0", "loss weight of real pairs whose source is translated into a third language"
    )
    mined_weight: str = create_flag(
        "1", "loss weight of the pairs that `fairseq-umt run --mine` adds"
    )
    synthetic_weight: str = create_flag(
        "0", "loss weight of synthetic pairs after --synthetic-updates"
    )
    synthetic_updates: int = create_flag(
        2000, "initial updates on pairs only, if the data has synthetic pairs"
    )
    word_shuffle: float = create_flag(
        NoiseConfig.shuffle_window, "noise moves a word fewer than this many positions"
    )
    word_drop: float = create_flag(
        NoiseConfig.drop_probability, "probability that noise drops a word"
    )
    word_blank: float = create_flag(
        NoiseConfig.blank_probability, "probability that noise masks a word"
    )
    bt_temperature: float = create_flag(
        0.0, "sample back-translations at this temperature; 0 is greedy"
    )
    bt_max_len_a: float = create_flag(1.3, "back-translations have at most a * length + b tokens")
    bt_max_len_b: float = create_flag(5.0, "see --bt-max-len-a")


@register_task("unsupervised_translation", dataclass=UnsupervisedTranslationConfig)
class UnsupervisedTranslationTask(TranslationBaseTask):
    """Trains all directions with a joint vocabulary. See the base classes for methods."""

    training_defaults: ClassVar[dict[str, Any]] = {
        "criterion": "umt_translation",
        "max_tokens": 2048,
        "best_checkpoint_metric": "score",
    }

    def __init__(self, cfg: DictConfig, from_checkpoint: bool = False) -> None:
        super().__init__(cfg, from_checkpoint)
        self._noise = NoiseConfig(cfg.word_shuffle, cfg.word_drop, cfg.word_blank)
        self._recent_counts = np.zeros(2)  # back-translations, and those in the wrong language
        # A stored config has no paths, and validation scores no back-translations.
        is_scored = str(cfg.bt_score) != "none" and not from_checkpoint
        if str(cfg.bt_score) == "none" and (cfg.bt_scorer or cfg.bt_early):
            raise InputError("--bt-scorer and --bt-early require --bt-score")
        self._filter_builder = (
            FilterBuilder(self.cfg, self.data, self.languages) if is_scored else None
        )
        self._filter: BackTranslationFilter | None = None
        self._calibrated_interval: int | None = None  # of the last calibration

    @cached_property
    def schedules(self) -> dict[str, WeightSchedule]:
        """The weight schedules, which hold for `--synthetic-updates` if there are such pairs."""
        schedules = {
            name: WeightSchedule(self.cfg[f"{name}_weight"], f"--{name.replace('_', '-')}-weight")
            for name in _OBJECTIVES
        }
        if self.data.find_corpora("synthetic", 2, self.languages):
            # Until the model can translate a little, back-translation would teach it noise.
            for name in _SELF_SUPERVISED_OBJECTIVES:
                schedules[name].hold_weight(0, until=self.cfg.synthetic_updates)
            schedules["synthetic"].hold_weight(1, until=self.cfg.synthetic_updates)
        return schedules

    @cached_property
    def directions(self) -> list[Direction] | None:
        """The directions of `--directions`, or None for all."""
        if not self.cfg.directions:
            return None
        directions_by_name = {"-".join(pair): pair for pair in permutations(self.languages, 2)}
        requested = sorted(set(self.cfg.directions.split(",")))
        if unknown := [name for name in requested if name not in directions_by_name]:
            raise InputError(
                f"--directions has {unknown[0]}; choose from {', '.join(directions_by_name)}"
            )
        return [directions_by_name[name] for name in requested]

    def build_objective_datasets(self) -> Iterator[ObjectiveDataset]:
        get_id = self.languages.index
        directions = self.directions or [*permutations(self.languages, 2)]
        for key in self.data.find_corpora("train", 1, self.languages):
            language_id, corpus = get_id(key.languages[0]), self.data.open_corpus(key)
            yield ObjectiveDataset("denoising", corpus, language_id, (language_id,))
            # Text is back-translated only where the model also learns the reverse direction.
            if source_languages := [
                source
                for source, target in directions
                if get_id(target) == language_id and (target, source) in directions
            ]:
                yield ObjectiveDataset(
                    "back_translation", corpus, language_id, tuple(map(get_id, source_languages))
                )
        yield from self.build_pair_datasets("supervised", "train", directions)
        for dataset in self.build_pair_datasets("cross_translation", "train", None):
            target_language = self.languages[dataset.target_language]
            (input_language,) = dataset.source_languages
            if third_languages := [
                get_id(source)
                for source, target in directions
                if target == target_language and get_id(source) != input_language
            ]:
                yield replace(
                    dataset, source_languages=tuple(third_languages), input_language=input_language
                )
        yield from self.build_pair_datasets("mined", "mined", directions)
        yield from self.build_pair_datasets("synthetic", "synthetic", directions)

    def build_child_checkpoint(
        self, parent: ParentModel, embedding_init: EmbeddingInit
    ) -> Checkpoint:
        return build_joint_child(parent, self.data, self.languages, embedding_init)

    def build_metadata(self, initial: CheckpointMetadata) -> CheckpointMetadata:
        return self.build_translator_metadata(initial, num_languages=len(self.languages))

    def build_objectives(self, model: UmtModel) -> dict[str, Objective]:
        """Returns all objectives; synthetic pairs share the noise of denoising."""
        word_start_mask = torch.from_numpy(self.data.get_word_start_mask(self.languages)).to(
            model.device
        )
        denoising = Denoising(self._noise, word_start_mask)
        back_translation = self._build_back_translation(self.get_inference_model(model))
        if self._filter_builder:
            self._filter = self._filter_builder.build_objective(back_translation)
        return {
            "denoising": denoising,
            "back_translation": self._filter or back_translation,
            "cross_translation": back_translation,
            "supervised": build_supervised_pairs,
            "mined": build_supervised_pairs,
            "synthetic": denoising,
        }

    def before_update(self, model: UmtModel, update: int) -> None:
        """Calibrates the back-translation filter once in each `--bt-calibration-interval`."""
        interval = update // self.cfg.bt_calibration_interval
        if not (self._filter and self._filter_builder and self._filter_builder.early):
            return
        if interval == self._calibrated_interval or not self.schedules["back_translation"](update):
            return
        datasets = [
            dataset
            for dataset in self._objective_datasets
            if dataset.objective == "back_translation"
        ]
        limits = BatchLimits(self.root.dataset.max_tokens, self.root.dataset.batch_size)
        batches = build_translation_epoch(
            datasets, model.config.max_source_length, limits, 0, interval
        )
        indices = sample_indices(
            _CALIBRATION_BATCHES, len(batches), np.random.default_rng(interval)
        )
        calibration_batches = [batches[index]()["blocks"]["back_translation"] for index in indices]
        early_model = self._filter_builder.early.load_model(model.device, model.precision)
        early = self._build_back_translation(
            InferenceModel(early_model, self.get_token_counts(model))
        )
        self._filter.calibrate(
            [
                {name: tensor.to(model.device) for name, tensor in batch.items()}
                for batch in calibration_batches
            ],
            early,
            torch.tensor([update], device=model.device),
        )
        # Set last, so that an out-of-memory error leads to a retry.
        self._calibrated_interval = interval

    def _build_back_translation(self, inference_model: InferenceModel) -> BackTranslation:
        limit = LengthLimit(self.cfg.bt_max_len_a, self.cfg.bt_max_len_b)
        return BackTranslation(inference_model, limit, self.cfg.bt_temperature)

    def log_metrics(self, totals: Totals) -> None:
        """Also logs the back-translation statistics."""
        super().log_metrics(totals)
        if "back_translation/low" in totals:
            low, sentences = totals["back_translation/low"], totals["back_translation/sentences"]
            log_mean("bt_low", 100 * low, sentences, priority=30)
        if "back_translation/tokens" in totals:
            names = "tokens", "copied", "wrong", "sentences"
            tokens, copied, wrong_language_count, sentences = (
                totals[f"back_translation/{name}"] for name in names
            )
            log_mean("bt_copied", 100 * copied, tokens, priority=30)
            log_mean("bt_wrong_language", 100 * wrong_language_count, sentences, priority=30)
            log_mean("bt_length", tokens, sentences, priority=30)
            self._warn_on_language_collapse(sentences, wrong_language_count)

    def _warn_on_language_collapse(self, sentences: int, wrong_language_count: int) -> None:
        self._recent_counts += sentences, wrong_language_count
        if self._recent_counts[0] >= _SENTENCES_PER_COLLAPSE_CHECK:
            if (fraction := self._recent_counts[1] / self._recent_counts[0]) > 0.5:
                logger.warning(
                    "%.0f%% of back-translations are in the wrong language, "
                    "so the model is learning to copy; use a cross-lingual initialization "
                    "(--pretrained, or `fairseq-umt word-by-word`)",
                    100 * fraction,
                )
            self._recent_counts[:] = 0
