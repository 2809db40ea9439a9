"""Resolves the mining options into embedded corpora and a search."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fairseq_umt.checkpoints.checkpoint import MiningDefaults
from fairseq_umt.checkpoints.loading import open_model
from fairseq_umt.embeddings.sentence.encoder import SentenceEncoder
from fairseq_umt.embeddings.sentence.pooling import POOLINGS
from fairseq_umt.errors import InputError, require_choice, require_integer
from fairseq_umt.mining.corpus import MiningCorpus
from fairseq_umt.mining.coverage import CoverageRescorer
from fairseq_umt.mining.embedded_corpus import EmbeddedCorpus, embed_corpora, load_embedded_corpora
from fairseq_umt.mining.margin import MARGINS
from fairseq_umt.mining.miner import MiningSearch
from fairseq_umt.ops.device import PRECISIONS
from fairseq_umt.ops.nearest import MAX_NEIGHBORS
from fairseq_umt.storage.shards import ShardStore

# Below this corpus size, the statistics behind an adapted model's defaults are unreliable.
_MIN_SENTENCES_FOR_DEFAULTS = 50


@dataclass(frozen=True)
class MiningConfig:
    """The flags of `mine` and `score`. A value of None selects the model's default."""

    model: str | Path | None = None
    vectors: Sequence[Path] = ()  # precomputed, instead of `model`
    dim: int = 1024
    raw_type: str = "float32"
    languages: Sequence[str | None] = (None, None)
    layer: int | None = None
    pooling: str | None = None
    center: bool = False
    whiten: bool | None = None
    k: int = 4
    margin: str = "ratio"
    length_penalty: float | None = None
    coverage_penalty: float | None = None
    memory: float = 2  # GB
    approximate: int | None = None
    cpu: bool = False
    precision: str = "auto"

    def __post_init__(self) -> None:
        if self.pooling is not None:
            require_choice("pooling", self.pooling, POOLINGS)
        require_choice("margin", self.margin, MARGINS)
        require_choice("precision", self.precision, PRECISIONS)
        require_integer("k", self.k, 1, MAX_NEIGHBORS)
        if self.layer is not None:
            require_integer("layer", self.layer, 0)
        if not isinstance(self.languages, tuple | list) or len(self.languages) != 2:
            raise InputError(f"languages must be a (source, target) pair, got {self.languages!r}")

    def build_search(
        self, corpora: Sequence[MiningCorpus], shards: ShardStore
    ) -> tuple[EmbeddedCorpus, EmbeddedCorpus, MiningSearch]:
        """Embeds the two `corpora` or opens their vectors, and returns them with the search."""
        model = open_model(self.model) if self.model else None
        min_size = min(len(corpus.index_unique_sentences()) for corpus in corpora)
        defaults = MiningDefaults()
        if model and min_size >= _MIN_SENTENCES_FOR_DEFAULTS:
            defaults = model.metadata.mining
        whiten = defaults.whiten if self.whiten is None else self.whiten
        length_penalty, coverage_penalty = self.length_penalty, self.coverage_penalty
        if length_penalty is None:
            length_penalty = defaults.length_penalty
        if coverage_penalty is None:
            coverage_penalty = defaults.coverage_penalty
        memory_bytes = round(self.memory * 2**30)
        search = MiningSearch(
            shards, self.k, self.margin, memory_bytes, self.approximate, self.cpu, length_penalty
        )
        if not model:
            if coverage_penalty:
                raise InputError("--coverage-penalty needs --model")
            source, target = load_embedded_corpora(
                corpora, self.vectors, self.center, whiten, self.dim, self.raw_type
            )
            return source, target, search
        # Lines of unknown tokens have nearly identical vectors, and would be paired.
        encoder = SentenceEncoder(
            model, self.layer, self.pooling, self.cpu, self.precision, zero_unknown_lines=True
        )
        if coverage_penalty:
            search = replace(
                search, coverage=CoverageRescorer(encoder, self.languages, coverage_penalty)
            )
        return *embed_corpora(encoder, corpora, self.languages, shards, self.center, whiten), search
