"""The flags of back-translation filtering, and the objective that they configure."""

from dataclasses import dataclass
from typing import Any, Optional

import torch
from fairseq.dataclass import ChoiceEnum, FairseqDataclass

from fairseq_umt.checkpoints.checkpoint import Checkpoint
from fairseq_umt.data.dataset import PreparedDataset, get_language_id
from fairseq_umt.embeddings.sentence.pooling import select_layer
from fairseq_umt.errors import InputError
from fairseq_umt.nn.transformer import Transformer
from fairseq_umt.tasks.config import create_flag
from fairseq_umt.tasks.initialization import open_pretrained
from fairseq_umt.training.bt_filtering.filter import BackTranslationFilter, Threshold
from fairseq_umt.training.bt_filtering.scorers import (
    ClassifierScorer,
    SimilarityScorer,
    TruncatedEncoder,
)
from fairseq_umt.training.objectives.back_translation import BackTranslation

ScoreChoice: Any = ChoiceEnum(["none", "cosine", "margin", "classifier"])


@dataclass
class ScoringConfig(FairseqDataclass):
    """The flags of back-translation filtering."""

    bt_score: ScoreChoice = create_flag("none", "how back-translated pairs are scored")
    bt_scorer: Optional[str] = create_flag(
        None, "a frozen encoder to score with (default: the model's)"
    )
    bt_threshold: str = create_flag("quantile:0.2", "a number, quantile:Q, or learned")
    bt_low_weight: float = create_flag(0.0, "loss weight of pairs that score below the threshold")
    bt_early: Optional[str] = create_flag(
        None, "an early checkpoint, whose translations are negative examples"
    )
    bt_calibration_interval: int = create_flag(
        1000, "updates between calibrations against --bt-early"
    )


class FilterBuilder:
    """Validates the flags at startup, and builds the objective once the model is on its device."""

    def __init__(self, cfg: ScoringConfig, data: PreparedDataset, languages: list[str]) -> None:
        self._cfg, self._languages, self._kind = cfg, languages, str(cfg.bt_score)
        self._threshold = Threshold.parse(cfg.bt_threshold)
        if not 0 <= cfg.bt_low_weight <= 1:
            raise InputError(
                f"--bt-low-weight must be in the range [0, 1], got {cfg.bt_low_weight}"
            )
        if (interval := cfg.bt_calibration_interval) < 1:
            raise InputError(f"--bt-calibration-interval must be at least 1, got {interval}")
        if (self._threshold.is_learned or self._kind == "classifier") != bool(cfg.bt_early):
            raise InputError(
                "--bt-early is required with --bt-threshold learned or --bt-score classifier, "
                f"and invalid otherwise; got {cfg.bt_early or 'no --bt-early'}"
            )

        def open_checkpoint(name: str | None) -> Checkpoint | None:
            if checkpoint := open_pretrained(name, data.vocabulary) if name else None:
                checkpoint.require_vocabulary(data)
            return checkpoint

        self._encoder, self.early = open_checkpoint(cfg.bt_scorer), open_checkpoint(cfg.bt_early)
        if self.early:
            self.early.require_decoder()
            if self.early.metadata.languages != languages:
                raise InputError(
                    f"--bt-early {cfg.bt_early} must have the languages {','.join(languages)}, "
                    f"got {','.join(self.early.metadata.languages)}"
                )

    def build_objective(self, back_translation: BackTranslation) -> BackTranslationFilter:
        """Wraps `back_translation` in a filter."""
        encoder = self._build_encoder(back_translation.inference_model)
        scorer = (
            ClassifierScorer(encoder)
            if self._kind == "classifier"
            else SimilarityScorer(encoder, self._kind == "margin")
        )
        return BackTranslationFilter(
            back_translation, scorer, self._threshold, self._cfg.bt_low_weight
        )

    def _build_encoder(self, model: Transformer) -> TruncatedEncoder:
        language_ids = torch.arange(len(self._languages), device=model.device)
        if not self._encoder:
            return TruncatedEncoder(model, model.config.encoder_layers, language_ids)
        metadata = self._encoder.metadata
        if metadata.config.num_languages:
            names = metadata.languages
            language_ids = language_ids.new_tensor(
                [get_language_id(names, name, self._encoder.path) for name in self._languages]
            )
        layer = select_layer(metadata.config, metadata.mining.layer)
        return TruncatedEncoder(
            self._encoder.load_model(model.device, model.precision), layer, language_ids
        )
