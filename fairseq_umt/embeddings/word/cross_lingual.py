"""Builds the cross-lingual space from which `smt` and `word-by-word` take their translations.

An entry's vector concatenates three parts: its mapped skip-gram vector, the contexts of its words
and their stems under a stem lexicon, and its character n-grams.
"""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from scipy.sparse import csr_array
from torch import Tensor

from fairseq_umt.embeddings.retrieval import find_mutual_pairs
from fairseq_umt.embeddings.word.cooccurrence import CooccurrenceStatistics, transliterate
from fairseq_umt.embeddings.word.mapper import (
    MIN_AGREEMENT,
    MappingConfig,
    MappingError,
    WordPairs,
    index_word_pairs,
    map_vectors,
)
from fairseq_umt.embeddings.word.spaces import (
    WordVectors,
    compute_reweighted_maps,
    normalize_space,
    split_phrase,
)
from fairseq_umt.embeddings.word.stem_lexicon import StemLexiconInducer, get_context_columns
from fairseq_umt.embeddings.word.vecmap import find_candidates
from fairseq_umt.errors import InputError
from fairseq_umt.text.words import TokenizedText

logger = logging.getLogger(__name__)

MIN_CORRELATION = 0.15
_MIN_ORDER_ASYMMETRY = 0.4
_CONVERGED_CORRELATION = 0.3  # above it, no further seed is tried
_VECMAP_SEED_WORDS = 500
_MAPPING_WORDS = 8000
_PCA_STEMS = 3000
_CONTEXT_DIM, _SPELLING_DIM = 384, 64
_STEM_WEIGHT = 0.9  # relative to the word's own contexts
_PART_WEIGHTS = 0.33, 0.55, 0.12  # in a cosine: skip-gram, contexts, spelling


def build_cross_lingual_spaces(
    texts: Sequence[TokenizedText], spaces: Sequence[WordVectors], known_pairs: WordPairs = ()
) -> list[WordVectors]:
    """Returns the entries of two monolingual `spaces` of `texts` as unit vectors in one space.

    Words come first in each space, by frequency. `known_pairs` is a seed dictionary. Raises
    `MappingError` if no seed leads to a lexicon that is better than chance.
    """
    source_dim, target_dim = (space.vectors.shape[1] for space in spaces)
    if source_dim != target_dim:
        raise InputError(f"--vectors must have equal dimensions, not {source_dim} and {target_dim}")
    statistics = [CooccurrenceStatistics(text) for text in texts]
    if (asymmetry := min(side.order_asymmetry for side in statistics)) < _MIN_ORDER_ASYMMETRY:
        raise MappingError(
            "the word mapping failed: one text has too few recurring words or a random word order "
            f"(bigram asymmetry {asymmetry:.2f}; the minimum is {_MIN_ORDER_ASYMMETRY})"
        )
    inducer = StemLexiconInducer(*statistics)
    seed = torch.cat([inducer.find_identical_stems(), inducer.index_pairs(known_pairs)], 1)
    lexicon = inducer.bootstrap(seed)
    if lexicon.correlation < _CONVERGED_CORRELATION:
        mapping = map_vectors(
            spaces[0], spaces[1], known_pairs, MappingConfig(expand_dictionary=False)
        )
        if mapping.agreement >= MIN_AGREEMENT:
            logger.info("word mapping: %s", mapping.outcome)
            mapped = [
                mapping.source.transform_space(spaces[0]),
                mapping.target.transform_space(spaces[1]),
            ]
            seed = inducer.index_pairs(
                [*_find_word_pairs(mapped, _VECMAP_SEED_WORDS), *known_pairs]
            )
            lexicon = max(lexicon, inducer.bootstrap(seed), key=lambda result: result.correlation)
            if lexicon.correlation < MIN_CORRELATION:
                return mapped
        elif lexicon.correlation < MIN_CORRELATION:
            raise MappingError(
                "the word mapping failed: the lexicon's co-occurrence correlation is "
                f"{lexicon.correlation:.2f} (threshold {MIN_CORRELATION}), and {mapping.outcome}. "
                "More text on similar topics, or a --dictionary, would help"
            )
    logger.info(
        "word mapping: co-occurrence correlation %.2f (threshold %g)",
        lexicon.correlation,
        MIN_CORRELATION,
    )
    contexts = _embed_contexts(statistics, spaces, inducer.expand(lexicon).pairs)
    return _combine_parts(spaces, contexts, _embed_spellings(spaces), known_pairs)


def _find_word_pairs(spaces: Sequence[WordVectors], word_count: int) -> list[tuple[str, str]]:
    """Returns the mutual nearest neighbors among the words in the first `word_count` entries."""
    source, target = (
        space.select_rows(
            [
                row
                for row, entry in enumerate(space.words[:word_count])
                if len(split_phrase(entry)) == 1
            ]
        )
        for space in spaces
    )
    pairs = find_mutual_pairs(*find_candidates(source, target))
    return [(source.words[row], target.words[column]) for row, column in pairs.T.tolist()]


def _combine_parts(
    spaces: Sequence[WordVectors],
    contexts: Sequence[Tensor],
    spellings: Sequence[Tensor],
    known_pairs: WordPairs,
) -> list[WordVectors]:
    """Maps the skip-gram `spaces` by the word pairs that the other two parts give."""

    def concatenate(skipgram_vectors: Iterable[Tensor]) -> list[WordVectors]:
        return [
            replace(
                space,
                vectors=F.normalize(
                    torch.cat(
                        [
                            part * weight**0.5
                            for part, weight in zip(parts, _PART_WEIGHTS, strict=True)
                        ],
                        1,
                    )
                ),
            )
            for space, *parts in zip(spaces, skipgram_vectors, contexts, spellings, strict=True)
        ]

    x, z = (normalize_space(space).vectors for space in spaces)
    combined = concatenate([x[:, :0], z[:, :0]])
    for _ in range(2):
        word_pairs = _find_word_pairs(combined, _MAPPING_WORDS)
        maps = compute_reweighted_maps(
            x, z, index_word_pairs(spaces[0], spaces[1], [*word_pairs, *known_pairs])
        )
        combined = concatenate([F.normalize(x @ maps[0]), F.normalize(z @ maps[1])])
    return combined


def _embed_contexts(
    statistics: Sequence[CooccurrenceStatistics], spaces: Sequence[WordVectors], stem_pairs: Tensor
) -> list[Tensor]:
    """Returns `[entry_count, dim]` for each language: PPMI on the joint principal components."""
    columns = [ids.numpy() for ids in get_context_columns(stem_pairs, statistics)]
    samples = [
        F.normalize(torch.from_numpy(side.stem_ppmi[:_PCA_STEMS][:, ids].toarray()))
        for side, ids in zip(statistics, columns, strict=True)
    ]
    centered = torch.cat([sample - sample.mean(0) for sample in samples])
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        _, _, axes = torch.svd_lowrank(centered, min(_CONTEXT_DIM, *centered.shape))

    def project(ppmi: csr_array, mean: Tensor) -> Tensor:
        norms = torch.from_numpy(np.sqrt(ppmi.power(2).sum(1)))[:, None]
        return F.normalize(torch.from_numpy(ppmi @ axes.numpy()) - norms * (mean @ axes))

    results = []
    for side, ids, sample, space in zip(statistics, columns, samples, spaces, strict=True):
        words, stems = (
            project(ppmi[:, ids], sample.mean(0)) for ppmi in (side.word_ppmi, side.stem_ppmi)
        )
        word_vectors = F.normalize(words + _STEM_WEIGHT * stems[torch.from_numpy(side.word_stems)])
        results.append(_sum_features(space.words, split_phrase, side.word_ids, word_vectors))
    return results


def _embed_spellings(spaces: Sequence[WordVectors]) -> list[Tensor]:
    """Returns `[entry_count, dim]` for each language: a random projection of character trigrams."""
    trigrams = dict.fromkeys(
        trigram for space in spaces for entry in space.words for trigram in _list_trigrams(entry)
    )
    ids = {trigram: index for index, trigram in enumerate(trigrams)}
    vectors = torch.randn(len(ids), _SPELLING_DIM, generator=torch.Generator().manual_seed(0))
    return [_sum_features(space.words, _list_trigrams, ids, vectors) for space in spaces]


def _list_trigrams(entry: str) -> list[str]:
    spelling = f"_{transliterate(entry)}_"
    return [spelling[start : start + 3] for start in range(len(spelling) - 2)]


def _sum_features(
    entries: Sequence[str],
    list_features: Callable[[str], list[str]],
    ids: dict[str, int],
    vectors: Tensor,
) -> Tensor:
    """Returns the normalized sum `[entry_count, dim]` of the `vectors` of each entry's features."""
    bags = [
        [ids[feature] for feature in list_features(entry) if feature in ids] for entry in entries
    ]
    offsets = torch.tensor([0, *map(len, bags[:-1])]).cumsum(0)
    indices = torch.tensor([index for bag in bags for index in bag])
    return F.normalize(F.embedding_bag(indices, vectors, offsets, mode="sum"))
