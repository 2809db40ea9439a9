"""Mining and scoring between two embedded corpora."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch

from fairseq_umt.errors import require_number
from fairseq_umt.mining.corpus import ScoredPair
from fairseq_umt.mining.coverage import CoverageRescorer
from fairseq_umt.mining.embedded_corpus import EmbeddedCorpus
from fairseq_umt.mining.margin import MarginScorer
from fairseq_umt.mining.neighbors import search_approximate, search_exact
from fairseq_umt.ops.device import select_device
from fairseq_umt.ops.nearest import DEFAULT_MEMORY_BYTES, validate_neighbor_count
from fairseq_umt.storage.shards import ShardStore

_ROWS_PER_CHUNK = 16_384


@dataclass(frozen=True)
class MiningSearch:
    """The settings of the nearest-neighbor search and of the scores."""

    shards: ShardStore
    k: int = 4
    margin: str = "ratio"
    memory: int = DEFAULT_MEMORY_BYTES
    probes: int | None = None  # of an approximate index; None searches exactly
    cpu: bool = False
    length_penalty: float = 0.0
    coverage: CoverageRescorer | None = None

    def __post_init__(self) -> None:
        validate_neighbor_count(self.k)

    def build_margin_scorer(
        self, source: EmbeddedCorpus, target: EmbeddedCorpus
    ) -> MarginScorer | None:
        """Searches on all ranks. Returns None except on rank 0, or if a corpus has no vectors."""
        vectors = source.vectors, target.vectors
        if not all(map(len, vectors)):
            return None
        device = select_device(self.cpu)
        neighbors = (
            search_approximate(*vectors, self.k, self.shards, device, self.probes)
            if self.probes
            else search_exact(*vectors, self.k, self.shards, device, self.memory)
        )
        if neighbors is None:
            return None
        scorer = MarginScorer(*neighbors, self.margin)
        if self.length_penalty:
            lengths = (
                torch.tensor([len(side.corpus.sentences[row]) for row in side.vectors.rows])
                for side in (source, target)
            )
            scorer.set_length_penalty(self.length_penalty, *lengths)
        return scorer


@dataclass(frozen=True)
class PairFilter:
    """Limits on mined pairs. None disables a limit."""

    threshold: float | None = None  # scores must be above it
    max_score: float | None = None
    max_copy_ratio: float | None = None  # fraction of the shorter sentence's words in the longer
    max_length_ratio: float | None = None  # in characters, in either direction

    def __post_init__(self) -> None:
        bounds = {
            "threshold": self.threshold,
            "--ceiling": self.max_score,
            "--max-copied": self.max_copy_ratio,
            "--max-length-ratio": self.max_length_ratio,
        }
        for parameter, value in bounds.items():
            if value is not None:
                require_number(parameter, value)

    def accepts(self, score: float, source: str, target: str) -> bool:
        """Returns whether the pair is within every limit."""
        if (self.threshold is not None and score <= self.threshold) or (
            self.max_score is not None and score > self.max_score
        ):
            return False
        shorter, longer = sorted(map(len, (source, target)))
        if self.max_length_ratio is not None and longer > self.max_length_ratio * shorter:
            return False
        if self.max_copy_ratio is None:
            return True
        shorter_words, longer_words = sorted(
            (set(text.lower().split()) for text in (source, target)), key=len
        )
        return len(shorter_words & longer_words) <= self.max_copy_ratio * len(shorter_words)


def mine_pairs(
    source: EmbeddedCorpus,
    target: EmbeddedCorpus,
    search: MiningSearch,
    retrieval: str,
    filters: PairFilter,
) -> Iterator[ScoredPair]:
    """Returns the pairs by descending score. A repeated sentence is given as its first line."""
    if (scorer := search.build_margin_scorer(source, target)) is None:
        return iter(())
    scores, sources, targets = scorer.retrieve(retrieval)
    rows = (
        source.vectors.rows[sources.numpy()].tolist(),
        target.vectors.rows[targets.numpy()].tolist(),
    )
    ranked = list(map(ScoredPair, scores.tolist(), *rows))
    if search.coverage:
        ranked = search.coverage.rescore(ranked, (source.corpus, target.corpus))
    return (
        pair
        for pair in ranked
        if filters.accepts(
            pair.score, source.corpus.sentences[pair.source], target.corpus.sentences[pair.target]
        )
    )


def score_pairs(
    source: EmbeddedCorpus, target: EmbeddedCorpus, search: MiningSearch, line_count: int
) -> Iterator[ScoredPair]:
    """Scores the first `line_count` aligned lines. A blank line or a zero vector scores 0."""
    scores = np.zeros(line_count)
    indices = np.stack([_find_vector_indices(side, line_count) for side in (source, target)])
    usable_rows = np.flatnonzero((indices >= 0).all(axis=0))
    if len(usable_rows) and (scorer := search.build_margin_scorer(source, target)):
        for rows in np.array_split(usable_rows, len(usable_rows) // _ROWS_PER_CHUNK + 1):
            sources, targets = indices[:, rows]
            cosines = (source.vectors[sources].double() * target.vectors[targets]).sum(1)
            scores[rows] = scorer.score(
                cosines, torch.tensor(sources), torch.tensor(targets)
            ).numpy()
    return map(ScoredPair, scores.tolist(), range(line_count), range(line_count))


def _find_vector_indices(side: EmbeddedCorpus, line_count: int) -> np.ndarray:
    """Returns the index of each line's vector, or -1 if it has none: `[line_count]`."""
    indices = {side.corpus.sentences[row]: index for index, row in enumerate(side.vectors.rows)}
    return np.array(
        [indices.get(sentence, -1) for sentence in side.corpus.sentences[:line_count]], np.int64
    )
