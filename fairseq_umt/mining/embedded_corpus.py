"""Pairs each corpus with its sentence vectors."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from fairseq_umt.embeddings.sentence.files import Embedder, write_sentence_vectors
from fairseq_umt.errors import InputError
from fairseq_umt.mining.corpus import MiningCorpus
from fairseq_umt.mining.vectors import UnitVectors, open_vectors
from fairseq_umt.storage.shards import ShardStore


class EmbeddedCorpus(NamedTuple):
    """A corpus and the vectors of its distinct sentences."""

    corpus: MiningCorpus
    vectors: UnitVectors


def load_embedded_corpora(
    corpora: Sequence[MiningCorpus],
    paths: Sequence[Path],
    center: bool,
    whiten: bool,
    raw_dim: int = 1024,
    raw_dtype: str = "float32",
) -> tuple[EmbeddedCorpus, EmbeddedCorpus]:
    """Opens the vector files at `paths`, one for each of the two `corpora`."""
    matrices = [
        open_vectors(path, corpus, raw_dim, raw_dtype)
        for path, corpus in zip(paths, corpora, strict=True)
    ]
    if matrices[0].shape[1] != matrices[1].shape[1]:
        raise InputError(
            f"{paths[0]} has {matrices[0].shape[1]} dimensions, "
            f"but {paths[1]} has {matrices[1].shape[1]}"
        )
    source, target = (
        EmbeddedCorpus(corpus, UnitVectors(matrix, corpus, path, center, whiten))
        for corpus, matrix, path in zip(corpora, matrices, paths, strict=True)
    )
    return source, target


def embed_corpora(
    embedder: Embedder,
    corpora: Sequence[MiningCorpus],
    languages: Sequence[str | None],
    shards: ShardStore,
    center: bool = False,
    whiten: bool = False,
) -> tuple[EmbeddedCorpus, EmbeddedCorpus]:
    """Embeds two `corpora` into files in the shard directory, since they may exceed memory."""
    for language in languages:
        embedder([], language)  # rejects an unknown language before either corpus is embedded
    paths = [shards.directory / "source.npy", shards.directory / "target.npy"]
    for corpus, path, language in zip(corpora, paths, languages, strict=True):
        write_sentence_vectors(
            embedder, corpus.raw_sentences, path, shards, language, input_name=corpus.path
        )
    return load_embedded_corpora(corpora, paths, center, whiten)
