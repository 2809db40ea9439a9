"""Bootstraps a bilingual lexicon of stems from co-occurrence statistics.

The current stem pairs are the dimensions of a cross-lingual space (Rapp 1999), and the mutual
nearest neighbors in that space are the next iteration's pairs. No linear map is assumed.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist
from torch import Tensor

from fairseq_umt.embeddings.retrieval import find_csls_neighbors, find_mutual_pairs
from fairseq_umt.embeddings.word.cooccurrence import CooccurrenceStatistics, get_stem

_MAX_SEED_LOG_FREQUENCY_GAP = 1.5
_FREQUENCY_PENALTY = 0.03
_COGNATE_WEIGHT = 0.5
_MIN_COGNATE_SIMILARITY = 0.4
_SEARCH_PAIR_COUNTS = np.geomspace(20, 600, 26)  # of each iteration
_EXPANSION_PAIR_COUNTS = 800, 1100, 1500, 2000, 2500
_STEMS_PER_PAIR = 2.5
_MIN_ACTIVE_STEMS = 600
_ADJACENT_CONTEXT_COUNT = 300  # rarer stems are too sparse as adjacent contexts
_SCORED_STEM_COUNT = 500
_CANDIDATE_COUNT = 32


class StemLexicon(NamedTuple):
    """Pairs of stem ids, and a label-free estimate of their quality."""

    seed: Tensor  # [2, seed_pair_count]
    pairs: Tensor  # [2, pair_count], including the seed
    # The correlation of the PPMI of frequent stem pairs with that of their translations.
    correlation: float


class StemLexiconInducer:
    """Induces lexicons between two languages, from any number of seeds."""

    def __init__(self, source: CooccurrenceStatistics, target: CooccurrenceStatistics) -> None:
        self.sides = source, target
        # [3 * context_count, context_count]: an iteration selects rows, one for each context.
        self._ppmi = [
            torch.from_numpy(side.stem_ppmi[: side.context_count].T.toarray(order="C"))
            for side in self.sides
        ]
        similarities = cdist(
            source.spellings, target.spellings, scorer=Levenshtein.normalized_similarity
        )
        self._priors = torch.from_numpy(compute_cognate_bonus(similarities))
        self._priors -= (
            _FREQUENCY_PENALTY * (source.log_frequencies[:, None] - target.log_frequencies).abs_()
        )

    def index_pairs(self, word_pairs: Iterable[tuple[str, str]]) -> Tensor:
        """Returns the distinct ids `[2, pair_count]` of the pairs whose stems are contexts."""
        source, target = self.sides
        ids = {
            (source.stem_ids.get(get_stem(left), -1), target.stem_ids.get(get_stem(right), -1))
            for left, right in word_pairs
        }
        pairs = [
            (row, column)
            for row, column in sorted(ids)
            if 0 <= row < source.context_count and 0 <= column < target.context_count
        ]
        return torch.tensor(pairs, dtype=torch.int64).reshape(-1, 2).T

    def find_identical_stems(self) -> Tensor:
        """Returns `[2, pair_count]` equal stems of similar frequency, such as numerals."""
        source, target = self.sides
        pairs = self.index_pairs((stem, stem) for stem in source.spellings)
        gaps = source.log_frequencies[pairs[0]] - target.log_frequencies[pairs[1]]
        return pairs[:, gaps.abs() < _MAX_SEED_LOG_FREQUENCY_GAP]

    def bootstrap(self, seed: Tensor) -> StemLexicon:
        """Grows a lexicon of frequent stems from `seed` `[2, pair_count]`."""
        if not seed.numel():
            return StemLexicon(seed, seed, 0.0)
        return self._iterate(seed, seed, _SEARCH_PAIR_COUNTS)

    def expand(self, lexicon: StemLexicon) -> StemLexicon:
        """Extends a bootstrapped `lexicon` to rarer stems."""
        return self._iterate(lexicon.seed, lexicon.pairs, _EXPANSION_PAIR_COUNTS)

    def _iterate(self, seed: Tensor, pairs: Tensor, pair_counts: Iterable[float]) -> StemLexicon:
        """Each iteration keeps `seed` and the best mutual neighbors, up to its pair count."""
        for pair_count in pair_counts:
            stem_count = max(int(_STEMS_PER_PAIR * pair_count), _MIN_ACTIVE_STEMS)
            vectors = []
            for ppmi, contexts in zip(
                self._ppmi, get_context_columns(pairs, self.sides), strict=True
            ):
                unit_vectors = F.normalize(ppmi[contexts, :stem_count].T)
                vectors.append(F.normalize(unit_vectors - unit_vectors.mean(0)).contiguous())
            forward, backward = (
                side.sort_by_scores(
                    side.scores + priors[: len(side.scores)].gather(1, side.indices)
                )
                for side, priors in zip(
                    find_csls_neighbors(vectors[0], vectors[1], _CANDIDATE_COUNT),
                    (self._priors, self._priors.T),
                    strict=True,
                )
            )
            mutual = find_mutual_pairs(forward, backward)
            best = forward.scores[mutual[0], 0].argsort(descending=True)[: int(pair_count)]
            pairs = torch.cat([seed, mutual[:, best]], 1).unique(dim=1)
        source_ppmi, target_ppmi = self._ppmi
        correlations = (
            _correlate_ppmi(source_ppmi, target_ppmi, forward.indices[:_SCORED_STEM_COUNT, 0]),
            _correlate_ppmi(target_ppmi, source_ppmi, backward.indices[:_SCORED_STEM_COUNT, 0]),
        )
        return StemLexicon(seed, pairs, sum(correlations) / 2)


def compute_cognate_bonus(similarities: np.ndarray) -> np.ndarray:
    """Returns the term added to CSLS for word pairs with these edit `similarities` in [0, 1]."""
    return _COGNATE_WEIGHT * (similarities - _MIN_COGNATE_SIMILARITY).clip(min=0)


def get_context_columns(pairs: Tensor, sides: Iterable[CooccurrenceStatistics]) -> list[Tensor]:
    """Returns each side's PPMI columns `[dim]` that correspond under the stem `pairs`."""
    is_frequent = (pairs < _ADJACENT_CONTEXT_COUNT).all(0)
    return [
        torch.cat([ids, *(ids[is_frequent] + block * side.context_count for block in (1, 2))])
        for ids, side in zip(pairs, sides, strict=True)
    ]


def _correlate_ppmi(source_ppmi: Tensor, target_ppmi: Tensor, translations: Tensor) -> float:
    """`translations` has the target id of each of the first source stems."""
    count, is_distinct = len(translations), translations[:, None] != translations
    values = source_ppmi[:count, :count], target_ppmi[translations[:, None], translations]
    return float(torch.stack([side[is_distinct] for side in values]).corrcoef()[0, 1].nan_to_num())
