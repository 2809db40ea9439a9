"""Supervised training of one direction, from a parent model (Xu and Hong 2022)."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

from fairseq.tasks import register_task

from fairseq_umt.checkpoints.checkpoint import Checkpoint, CheckpointMetadata
from fairseq_umt.data.dataset import Direction, get_language_id
from fairseq_umt.data.translation import ObjectiveDataset
from fairseq_umt.errors import InputError
from fairseq_umt.models.umt import UmtModel
from fairseq_umt.tasks.translation import TranslationBaseConfig, TranslationBaseTask
from fairseq_umt.training.objectives.batch import Objective
from fairseq_umt.training.objectives.schedule import WeightSchedule
from fairseq_umt.training.objectives.supervised import build_supervised_pairs
from fairseq_umt.training.transfer.child import build_unidirectional_child
from fairseq_umt.training.transfer.embedding_init import EmbeddingInit
from fairseq_umt.training.transfer.parent import ParentModel


@dataclass
class AlignedTransferConfig(TranslationBaseConfig):
    """The task has only the common translation flags."""


@register_task("aligned_transfer", dataclass=AlignedTransferConfig)
class AlignedTransferTask(TranslationBaseTask):
    """Trains a single direction on real and synthetic pairs. See the base classes for methods."""

    training_defaults: ClassVar[dict[str, Any]] = {
        "criterion": "umt_translation",
        "max_tokens": 2048,
    }
    accepts_unidirectional_data = True
    extra_flags = "source_lang", "target_lang"

    @cached_property
    def schedules(self) -> dict[str, WeightSchedule]:
        return {"supervised": WeightSchedule("1")}

    @cached_property
    def directions(self) -> list[Direction]:
        """The one direction that the data was prepared for, or that `-s` and `-t` name."""
        requested = self.cfg.source_lang, self.cfg.target_lang
        if not self.data.unidirectional:
            if not all(requested):
                raise InputError(
                    f"{self.data.path}: was prepared without --parent; "
                    "prepare it with one, or pass the direction as -s LANG -t LANG"
                )
            for language in requested:
                get_language_id(self.languages, language, self.data.path)
            return [requested]
        prepared = self.data.unidirectional.direction
        if any(
            language not in (None, expected)
            for language, expected in zip(requested, prepared, strict=True)
        ):
            raise InputError(
                f"{self.data.path}: was prepared for {' to '.join(prepared)}, "
                f"got -s {requested[0]} -t {requested[1]}"
            )
        return [prepared]

    def build_objective_datasets(self) -> Iterator[ObjectiveDataset]:
        for split in ("train", "synthetic"):
            yield from self.build_pair_datasets("supervised", split, self.directions)

    def build_child_checkpoint(
        self, parent: ParentModel, embedding_init: EmbeddingInit
    ) -> Checkpoint:
        return build_unidirectional_child(parent, self.data, embedding_init)

    def build_metadata(self, initial: CheckpointMetadata) -> CheckpointMetadata:
        if self.data.unidirectional:
            return self.build_translator_metadata(
                initial, num_languages=0, source_vocab_size=len(self.data.source_vocabulary)
            )
        return self.build_translator_metadata(initial, num_languages=len(self.languages))

    def build_objectives(self, model: UmtModel) -> dict[str, Objective]:
        return {"supervised": build_supervised_pairs}
