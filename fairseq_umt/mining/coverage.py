"""Rescores the top pairs by how well each token is matched in the other sentence.

Sentence vectors alone confuse translations with sentences that contain the same named entities.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fairseq_umt.data.corpus import Corpus
from fairseq_umt.embeddings.sentence.encoder import SentenceEncoder
from fairseq_umt.embeddings.sentence.whitening import Whitener
from fairseq_umt.mining.corpus import MiningCorpus, ScoredPair

_PAIRS_PER_CHUNK = 1500
_RESCORED_FRACTION = 0.15
_MIN_COSINE = 0.05


@dataclass(frozen=True)
class CoverageRescorer:
    """Subtracts `weight` times the coverage gap from the score of each pair."""

    encoder: SentenceEncoder
    languages: Sequence[str | None]
    weight: float

    def rescore(
        self, ranked: Sequence[ScoredPair], corpora: Sequence[MiningCorpus]
    ) -> list[ScoredPair]:
        """Returns the `ranked` pairs with their new scores, in descending order.

        Only the top pairs are encoded. The rest get the median gap of the last fifth of those.
        """
        top_pairs = ranked[: max(math.ceil(_RESCORED_FRACTION * len(ranked)), _PAIRS_PER_CHUNK)]
        whiteners: list[Whitener] = []
        gaps: list[float] = []
        for pairs in batched(top_pairs, _PAIRS_PER_CHUNK):
            side_rows = [pair.source for pair in pairs], [pair.target for pair in pairs]
            side_states = [
                self._encode_tokens([corpus.raw_sentences[row] for row in rows], language)
                for rows, corpus, language in zip(side_rows, corpora, self.languages, strict=True)
            ]
            if not whiteners:
                whiteners = [
                    Whitener.fit(torch.cat(states), center=True, whiten=True)
                    for states in side_states
                ]
            source, target = (
                F.normalize(whitener(torch.cat(states))).split([*map(len, states)])
                for whitener, states in zip(whiteners, side_states, strict=True)
            )
            gaps += map(compute_coverage_gap, source, target)
        if len(gaps) < len(ranked):
            gaps += [float(np.median(gaps[-len(gaps) // 5 :]))] * (len(ranked) - len(gaps))
        rescored = (
            pair._replace(score=pair.score - self.weight * gap)
            for pair, gap in zip(ranked, gaps, strict=True)
        )
        return sorted(rescored, key=lambda pair: -pair.score)

    def _encode_tokens(self, lines: list[str], language: str | None) -> list[Tensor]:
        sentences = [ids[: self.encoder.max_length] for ids in self.encoder.tokenize(lines)]
        states = dict(self.encoder.iter_token_states(Corpus.from_sentences(sentences), language))
        return [states[row][: max(len(ids), 1)].float() for row, ids in enumerate(sentences)]


def compute_coverage_gap(source: Tensor, target: Tensor) -> float:
    """Returns the mean negative log of each token's best cosine, on the side where it is larger.

    `source` and `target` are unit-length token states, `[num_tokens, embed_dim]`.
    """
    costs = -(source @ target.T).clamp(min=_MIN_COSINE).log()
    return float(max(costs.amin(0).mean(), costs.amin(1).mean()))
