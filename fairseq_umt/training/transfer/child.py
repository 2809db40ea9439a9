"""Builds a child's initial checkpoint from its parent's layers and new embeddings."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from fairseq_umt.checkpoints.checkpoint import Checkpoint
from fairseq_umt.data.dataset import PreparedDataset
from fairseq_umt.data.vocabulary import Vocabulary
from fairseq_umt.errors import InputError
from fairseq_umt.training.transfer.embedding_init import (
    EmbeddingInit,
    EmbeddingMatrix,
    build_child_embeddings,
    format_coverage,
)
from fairseq_umt.training.transfer.parent import SOURCE, TARGET, ParentModel
from fairseq_umt.training.transfer.subword_alignment import (
    SubwordAlignments,
    load_or_align_subwords,
)
from fairseq_umt.training.transfer.vector_alignment import align_subwords_by_vectors

logger = logging.getLogger(__name__)


def build_unidirectional_child(
    parent: ParentModel, data: PreparedDataset, embedding_init: EmbeddingInit
) -> Checkpoint:
    """Returns a child for the single direction of `data`, with a new vocabulary on one side."""
    vocabulary_error = InputError(
        f"{data.path}: was not prepared with `--parent {parent.checkpoint.path}`, "
        "so it does not use that model's vocabulary"
    )
    if not data.unidirectional:
        raise vocabulary_error
    direction = data.unidirectional.direction
    side = parent.find_shared_side(direction)
    shared, new_language = parent.get_embedding_matrix(side), direction[1 - side]
    if shared.vocabulary != data.get_vocabulary(direction[side]):
        raise vocabulary_error
    alignments = (
        load_or_align_subwords(data, new_language) if embedding_init.needs_alignments else {}
    )
    arguments = (
        parent,
        data.get_vocabulary(new_language),
        embedding_init,
        shared,
        alignments,
        data.get_token_counts([new_language])[0],
    )
    weights = {
        name: weight
        for name, weight in parent.checkpoint.weights.items()
        if name != "language_embeddings"
    } | {
        "source_positions": parent.get_position_embeddings(direction, SOURCE),
        "position_embeddings": parent.get_position_embeddings(direction, TARGET),
    }
    if side == TARGET:
        weights["source_embeddings"] = _build_input_embeddings(SOURCE, *arguments)
    else:
        weights |= {"source_embeddings": shared.weight, **_build_target_weights(*arguments)}
    parent_metadata = parent.checkpoint.metadata
    metadata = replace(
        parent_metadata,
        config=replace(
            parent_metadata.config,
            num_languages=0,
            vocab_size=len(data.vocabulary),
            source_vocab_size=len(data.source_vocabulary),
        ),
        languages=data.languages,
        vocabulary=data.vocabulary,
        separate_source_vocabulary=data.source_vocabulary,
    )
    return replace(parent.checkpoint, metadata=metadata, weights=weights)


def build_joint_child(
    parent: ParentModel,
    data: PreparedDataset,
    languages: Sequence[str],
    embedding_init: EmbeddingInit,
) -> Checkpoint:
    """Returns a child with a joint vocabulary for `languages`. It needs no parallel text."""
    side, language = next(
        (
            (side, name)
            for side in (TARGET, SOURCE)
            for name in languages
            if parent.has_language(name, side)
        ),
        (TARGET, None),
    )
    shared = parent.get_embedding_matrix(side)
    needs_alignments = embedding_init.needs_alignments and shared.vocabulary != data.vocabulary
    alignments = (
        align_subwords_by_vectors(data, languages, language, shared.vocabulary)
        if language and needs_alignments
        else {}
    )
    weights = {
        name: weight
        for name, weight in parent.checkpoint.weights.items()
        if not name.startswith("source_")
    }
    counts = data.get_token_counts(languages).sum(axis=0)
    weights |= _build_target_weights(
        parent, data.vocabulary, embedding_init, shared, alignments, counts
    )
    parent_metadata = parent.checkpoint.metadata
    metadata = replace(
        parent_metadata,
        config=replace(
            parent_metadata.config, vocab_size=len(data.vocabulary), source_vocab_size=0
        ),
        vocabulary=data.vocabulary,
        separate_source_vocabulary=None,
    )
    return replace(parent.checkpoint, metadata=metadata, weights=weights)


def _build_input_embeddings(
    side: int,
    parent: ParentModel,
    child: Vocabulary,
    embedding_init: EmbeddingInit,
    aligned: EmbeddingMatrix,
    alignments: SubwordAlignments,
    counts: np.ndarray,
) -> Tensor:
    replaced = parent.get_embedding_matrix(side), parent.get_embedding_matrix(1 - side)
    embeddings, origins = build_child_embeddings(
        child, embedding_init, replaced, aligned, alignments
    )
    logger.info("embeddings: %s", format_coverage(origins, counts))
    return embeddings


def _build_target_weights(
    parent: ParentModel,
    child: Vocabulary,
    embedding_init: EmbeddingInit,
    aligned: EmbeddingMatrix,
    alignments: SubwordAlignments,
    counts: np.ndarray,
) -> dict[str, Tensor]:
    parent_metadata, weights = parent.checkpoint.metadata, parent.checkpoint.weights
    bias = torch.cat([weights["output_bias"], weights["output_bias"].median()[None]])
    target_weights = {
        "token_embeddings": _build_input_embeddings(
            TARGET, parent, child, embedding_init, aligned, alignments, counts
        ),
        "output_bias": bias[
            [parent_metadata.vocabulary.ids.get(subword, -1) for subword in child.subwords]
        ],
    }
    if not parent_metadata.config.tied_output:
        output = EmbeddingMatrix(parent_metadata.vocabulary, weights["output_embeddings"])
        aligned = output if aligned.vocabulary is output.vocabulary else aligned
        target_weights["output_embeddings"], _ = build_child_embeddings(
            child, embedding_init, [output], aligned, alignments
        )
    return target_weights
