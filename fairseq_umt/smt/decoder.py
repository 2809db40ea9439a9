"""Beam search for the best translations under a log-linear model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from fairseq_umt.ops import native
from fairseq_umt.smt.language_model import LanguageModel
from fairseq_umt.smt.phrase_table import PhraseTable

FEATURES = (
    *("inverse phrase", "inverse lexical", "direct phrase", "direct lexical"),
    *("language model", "distortion", "words", "phrases"),
)
# Moses's, except that a language model of little text gets less weight, and distortion more.
DEFAULT_WEIGHTS = 0.2, 0.2, 0.2, 0.2, 0.4, 0.4, 1.0, 0.2

WordIds = Sequence[int]


class PhraseHypothesis(NamedTuple):
    """A translation and its value of each of `FEATURES`."""

    words: list[int]  # -1 - i is a copy of source word i, which has no translation
    features: list[float]


@dataclass(frozen=True)
class DecoderConfig:
    """The limits of the search."""

    beam_size: int = 100  # hypotheses per stack
    max_options: int = 20  # translations of each span
    distortion_limit: int = 6


class PhraseDecoder:
    """A stack decoder for one direction."""

    def __init__(self, table: PhraseTable, model: LanguageModel, copy_ids: np.ndarray) -> None:
        """`copy_ids` `[source_vocab_size]` has the identical target word, or else UNKNOWN."""
        self.model, self.copy_ids = model, copy_ids
        phrases = table.sources[np.unique(table.pairs[:, 0])]
        self.translatable_ids = np.unique(phrases[phrases[:, 1] < 0, 0])  # single source words
        order = np.argsort(table.pairs[:, 0], kind="stable")
        ends = np.bincount(table.pairs[:, 0], minlength=len(table.sources)).cumsum()
        arrays = table.sources, ends, table.targets, table.pairs[order, 1], table.scores[order]
        self._native = native.require_extension("the phrase-based system").Decoder(
            model.native, *arrays
        )

    def decode_n_best(
        self,
        sentences: Sequence[WordIds],
        weights: Sequence[float],
        count: int = 1,
        config: DecoderConfig = DecoderConfig(),
    ) -> list[list[PhraseHypothesis]]:
        """Returns up to `count` distinct translations of each sentence, best first."""
        copy_ids = [self.copy_ids[list(sentence)].tolist() for sentence in sentences]
        limits = (
            config.beam_size,
            config.max_options,
            config.distortion_limit,
            count,
            torch.get_num_threads(),
        )
        results = self._native.decode(sentences, copy_ids, weights, *limits)
        return [
            [PhraseHypothesis(*hypothesis) for hypothesis in hypotheses] for hypotheses in results
        ]

    def get_target_ids(self, hypothesis: PhraseHypothesis, source: WordIds) -> list[int]:
        """Returns the words of `hypothesis`, with copied `source` words as target ids."""
        return [
            word if word >= 0 else int(self.copy_ids[source[-1 - word]])
            for word in hypothesis.words
        ]

    def translate(
        self,
        sentences: Sequence[WordIds],
        weights: Sequence[float],
        config: DecoderConfig = DecoderConfig(),
    ) -> list[list[int]]:
        """Returns the target ids of the best translation of each sentence."""
        results = self.decode_n_best(sentences, weights, 1, config)
        return [
            self.get_target_ids(best, source)
            for (best,), source in zip(results, sentences, strict=True)
        ]
