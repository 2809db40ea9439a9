"""Mines training pairs with the model that will then be trained on them."""

import math
import shutil
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from fairseq_umt.mining.config import MiningConfig
from fairseq_umt.mining.corpus import MiningCorpus, ScoredPair
from fairseq_umt.mining.miner import PairFilter, mine_pairs
from fairseq_umt.storage.shards import ShardStore

LENGTH_PENALTY = 0.5
# Copies get the highest scores, and teach no translation.
_COPY_FILTER = PairFilter(max_copy_ratio=0.5)


def mine_training_pairs(
    corpora: Sequence[MiningCorpus],
    settings: MiningConfig,
    retrieval: str,
    fraction: float,
    shard_directory: Path,
    min_count: int = 0,
) -> tuple[list[ScoredPair], list[ScoredPair]]:
    """Returns all candidate pairs, and the top ones that are not copies. Both are best first.

    The second list is limited to `fraction` of the smaller of the two `corpora`, or to `min_count`
    if that is larger. Intermediate results are kept in `shard_directory` until the end.
    """
    settings = replace(settings, whiten=True, length_penalty=LENGTH_PENALTY, coverage_penalty=0)
    shards = ShardStore(shard_directory)
    candidates = list(mine_pairs(*settings.build_search(corpora, shards), retrieval, PairFilter()))
    shutil.rmtree(shard_directory)
    sources, targets = (corpus.sentences for corpus in corpora)
    translations = (
        pair
        for pair in candidates
        if _COPY_FILTER.accepts(pair.score, sources[pair.source], targets[pair.target])
    )
    max_count = max(math.ceil(fraction * min(corpus.line_count for corpus in corpora)), min_count)
    return candidates, list(islice(translations, max_count))
