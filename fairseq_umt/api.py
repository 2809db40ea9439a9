"""The Python API. The `fairseq_umt` package re-exports these functions."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple, get_args

import numpy as np
import torch

from fairseq_umt.embeddings.sentence.loading import load_embedder
from fairseq_umt.embeddings.sentence.whitening import Whitener
from fairseq_umt.embeddings.word import mapper
from fairseq_umt.embeddings.word.files import read_word_vectors
from fairseq_umt.errors import require_choice
from fairseq_umt.generation.frontend import DocumentTranslator
from fairseq_umt.generation.hybrid import load_translator
from fairseq_umt.mining import miner
from fairseq_umt.mining.config import MiningConfig
from fairseq_umt.mining.corpus import MiningCorpus
from fairseq_umt.mining.margin import RETRIEVALS
from fairseq_umt.ops.device import PRECISIONS
from fairseq_umt.storage.shards import ShardStore
from fairseq_umt.text.readers import require_lines

__all__ = ["embed", "load", "map_vectors", "mine"]

MappingMethod = Literal["vecmap", "procrustes", "muse"]


class MinedPair(NamedTuple):
    """A scored pair of indices into the `source` and `target` lists of `mine`."""

    score: float
    source: int
    target: int


class MappedVectors(NamedTuple):
    """One language's words, and their `[num_words, dim]` vectors in the shared space."""

    words: list[str]
    vectors: np.ndarray


def load(
    path: Path | str,
    *,
    cpu: bool = False,
    precision: Literal["auto", "bf16", "fp32"] = "auto",
    glossary: Path | str | Mapping[str, str] | None = None,
    sentence_split: bool = True,
) -> DocumentTranslator:
    """Opens the translator that `fairseq-umt translate` would use for `path`."""
    require_choice("precision", precision, PRECISIONS)
    return load_translator(
        path, cpu=cpu, precision=precision, glossary=glossary, sentence_split=sentence_split
    )


def embed(
    lines: Sequence[str],
    model: str | Path,
    *,
    language: str | None = None,
    layer: int | None = None,
    pooling: Literal["mean", "max", "idf"] | None = None,
    centre: bool = False,
    whiten: bool = False,
    cpu: bool = False,
) -> np.ndarray:
    """Returns the `[len(lines), dim]` float32 vectors that `fairseq-umt embed` writes."""
    require_lines(lines)
    embedder = load_embedder(model, layer=layer, pooling=pooling, documents=lines, cpu=cpu)
    vectors = torch.from_numpy(embedder(lines, language))
    embedder.statistics.report("lines")
    nonblank_rows = [row for row, line in enumerate(lines) if line.strip()]
    return Whitener.fit(vectors[nonblank_rows], centre, whiten)(vectors).numpy()


def mine(
    source: Sequence[str],
    target: Sequence[str],
    model: str | Path,
    *,
    languages: tuple[str | None, str | None] = (None, None),
    layer: int | None = None,
    whiten: bool | None = None,
    k: int = 4,
    margin: Literal["ratio", "distance", "absolute"] = "ratio",
    retrieval: Literal["forward", "backward", "intersection", "max"] = "max",
    threshold: float | None = None,
    cpu: bool = False,
) -> list[MinedPair]:
    """Returns the pairs that `fairseq-umt mine` finds, by descending score."""
    require_choice("retrieval", retrieval, RETRIEVALS)
    filters = miner.PairFilter(threshold)
    config = MiningConfig(
        model, languages=languages, layer=layer, whiten=whiten, k=k, margin=margin, cpu=cpu
    )
    corpora = [
        MiningCorpus.from_lines(Path(name), require_lines(lines))
        for name, lines in (("source", source), ("target", target))
    ]
    with tempfile.TemporaryDirectory() as temp_directory:
        search = config.build_search(corpora, ShardStore(Path(temp_directory)))
        return [MinedPair(*pair) for pair in miner.mine_pairs(*search, retrieval, filters)]


def map_vectors(
    source: str | Path,
    target: str | Path,
    *,
    dictionary: str | Path | None = None,
    method: MappingMethod = "vecmap",
) -> tuple[MappedVectors, MappedVectors]:
    """Maps the `.vec` files `source` and `target` into one space, like `fairseq-umt map`."""
    require_choice("method", method, get_args(MappingMethod))
    paths = Path(source), Path(target)
    mapping = mapper.map_files(
        *paths, Path(dictionary) if dictionary else None, mapper.MappingConfig(method)
    )
    mapping.require_success()
    mapped_source, mapped_target = (
        MappedVectors(words, transform(vectors).numpy())
        for (words, vectors), transform in zip(
            map(read_word_vectors, paths), (mapping.source, mapping.target), strict=True
        )
    )
    return mapped_source, mapped_target
