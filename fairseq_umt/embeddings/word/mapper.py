"""Maps the word vectors of two languages into one space, and detects failure."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from fairseq_umt.embeddings.word import vecmap
from fairseq_umt.embeddings.word.dictionary import orient_dictionary, read_word_pairs
from fairseq_umt.embeddings.word.files import read_spaces
from fairseq_umt.embeddings.word.muse import fit_muse
from fairseq_umt.embeddings.word.spaces import (
    VectorTransform,
    WordVectors,
    compute_reweighted_maps,
    solve_procrustes,
)
from fairseq_umt.errors import InputError

MIN_AGREEMENT = 0.25  # unrelated texts reach about 0.1, and good mappings 0.5 or more
_AGREEMENT_QUERIES, _AGREEMENT_CANDIDATES = 300, 1000
_MAX_FITTED_WORDS = 50_000

WordPairs = Sequence[tuple[str, str]]


class MappingError(InputError):
    """No usable cross-lingual mapping was found for two languages."""


@dataclass(frozen=True)
class MappingConfig:
    """The flags of `map`."""

    method: str = "vecmap"  # or procrustes, or muse
    seeds: Sequence[str] = ("dictionary", "identical", "nothing")  # of vecmap
    expand_dictionary: bool = True  # whether vecmap continues with rarer words
    adversarial_steps: int = 5000
    restarts: int = 3


@dataclass(frozen=True)
class VectorMapping:
    """The transforms of two languages into one space."""

    source: VectorTransform
    target: VectorTransform
    agreement: float  # fraction of frequent words with the same translation in an independent run

    @property
    def outcome(self) -> str:
        """The agreement and its threshold, for messages."""
        return (
            f"independent runs agree on {self.agreement:.0%} of frequent words "
            f"(threshold {MIN_AGREEMENT:.0%})"
        )

    def require_success(self) -> None:
        """Raises `MappingError` if the agreement is below the threshold."""
        if self.agreement < MIN_AGREEMENT:
            raise MappingError(
                f"the word mapping failed: {self.outcome}. "
                "More text on similar topics, or a --dictionary, would help"
            )


def map_files(
    source_path: Path, target_path: Path, dictionary: Path | None, config: MappingConfig
) -> VectorMapping:
    """Fits a mapping between two `.vec` files, with the optional `dictionary` file as a seed."""
    if config.method == "muse" and dictionary:
        raise InputError("--method muse cannot be combined with --dictionary")
    pairs = read_word_pairs(dictionary) if dictionary else []
    source, target = read_spaces(source_path, target_path, _MAX_FITTED_WORDS)
    known_pairs = orient_dictionary(
        pairs, source.index_lowercase_words(), target.index_lowercase_words()
    )
    return map_vectors(source, target, known_pairs, config)


def map_vectors(
    source: WordVectors,
    target: WordVectors,
    known_pairs: WordPairs = (),
    config: MappingConfig = MappingConfig(),
) -> VectorMapping:
    """Fits a mapping on the single words of `source` and `target`. It applies to phrases too."""
    source, target = source.select_single_words(), target.select_single_words()
    if min(len(source.words), len(target.words)) < 2:
        raise InputError("a mapping needs vectors of at least two single words in each language")
    source_transform, target_transform = (
        VectorTransform.fit_normalization(space.vectors) for space in (source, target)
    )
    source, target = (
        source_transform.transform_space(source),
        target_transform.transform_space(target),
    )
    x, z = source.vectors, target.vectors
    known_indices = index_word_pairs(source, target, known_pairs)
    if config.method == "procrustes":
        if known_indices.shape[1] < 2:
            raise InputError(
                "--method procrustes needs a --dictionary with at least 2 pairs of words "
                f"that have vectors, not {known_indices.shape[1]}"
            )
        halves = [
            _translate_words(source, target, solve_procrustes(x, z, half))
            for half in _split_seed(known_indices)
        ]
        return VectorMapping(
            source_transform._replace(matrix=solve_procrustes(x, z, known_indices)),
            target_transform,
            _compute_agreement(*halves),
        )

    seeds = []
    if "dictionary" in config.seeds:
        seeds += _split_seed(known_indices)
    if "identical" in config.seeds:
        seeds += _split_seed(
            index_word_pairs(source, target, ((word, word) for word in source.words))
        )
    if "nothing" in config.seeds:
        seeds += vecmap.generate_unsupervised_seeds(source, target)
    if len(seeds) < 2:
        raise InputError(
            f"--seeds {' '.join(config.seeds)} must give at least 2 pairs of words with vectors"
        )
    results = vecmap.run_self_learning(source, target, seeds)
    if config.method == "muse":
        rotation = fit_muse(x, z, config.adversarial_steps, config.restarts)
        translations = _translate_words(source, target, rotation)
        agreement = max(_compute_agreement(translations, pairs[1]) for pairs in results)
        return VectorMapping(
            source_transform._replace(matrix=rotation), target_transform, agreement
        )

    best, *alternatives = results
    agreement = max(_compute_agreement(best[1, : len(x)], pairs[1]) for pairs in alternatives)
    pairs = vecmap.refine_dictionary(source, target, best)
    if config.expand_dictionary:
        pairs = vecmap.expand_dictionary(x, z, pairs)
    matrices = compute_reweighted_maps(x, z, torch.cat([pairs, known_indices], 1))
    return VectorMapping(
        source_transform._replace(matrix=matrices[0]),
        target_transform._replace(matrix=matrices[1]),
        agreement,
    )


def index_word_pairs(
    source: WordVectors, target: WordVectors, pairs: Iterable[tuple[str, str]]
) -> Tensor:
    """Returns `[2, num_pairs]` word indices. Repeats count once, so seed halves are disjoint."""
    rows, columns = source.index_lowercase_words(), target.index_lowercase_words()
    indices = [(rows[a], columns[b]) for a, b in dict.fromkeys(pairs) if a in rows and b in columns]
    return torch.tensor(indices, dtype=torch.int64).reshape(-1, 2).T


def _split_seed(pairs: Tensor) -> list[Tensor]:
    """Returns disjoint halves of `pairs`, for two independent runs."""
    return [half for half in (pairs[:, ::2], pairs[:, 1::2]) if half.numel()]


def _translate_words(source: WordVectors, target: WordVectors, rotation: Tensor) -> Tensor:
    source, target = (
        space.select_rows([*range(len(space.words))][:_AGREEMENT_CANDIDATES])
        for space in (source, target)
    )
    rotated = WordVectors(source.words, source.vectors @ rotation, source.log_frequencies)
    return vecmap.find_candidates(rotated, target)[0].indices[:, 0]


def _compute_agreement(translations: Tensor, alternatives: Tensor) -> float:
    count = min(_AGREEMENT_QUERIES, len(translations))
    return float((translations[:count] == alternatives[:count]).float().mean())
