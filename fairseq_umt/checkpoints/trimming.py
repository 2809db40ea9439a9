"""Trims a model's vocabulary to the subwords that a corpus uses."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import batched

import torch

from fairseq_umt.checkpoints.checkpoint import Checkpoint
from fairseq_umt.data.symbols import SPECIAL_SUBWORDS
from fairseq_umt.data.tokenizers import HuggingFaceTokenizer, MosesBpeTokenizer
from fairseq_umt.data.vocabulary import Vocabulary
from fairseq_umt.errors import InputError
from fairseq_umt.text.readers import normalize_text

_LINES_PER_CHUNK = 20_000
_TRIMMABLE_TOKENIZERS = HuggingFaceTokenizer, MosesBpeTokenizer
_VOCABULARY_WEIGHTS = "token_embeddings", "output_bias"


def can_trim(checkpoint: Checkpoint) -> bool:
    """Returns whether `trim_vocabulary` supports the checkpoint's tokenizer."""
    return isinstance(checkpoint.metadata.vocabulary.tokenizer, _TRIMMABLE_TOKENIZERS)


def trim_vocabulary(checkpoint: Checkpoint, lines: Iterable[str]) -> Checkpoint:
    """Keeps the subwords of `lines`, and their single characters so that new words encode."""
    vocabulary = checkpoint.metadata.vocabulary
    if not isinstance(vocabulary.tokenizer, _TRIMMABLE_TOKENIZERS):
        raise InputError(f"{checkpoint.path}: only an imported vocabulary can be trimmed")
    head, special_tokens = checkpoint.metadata.sentence_head, checkpoint.metadata.special_tokens
    prompt = head.prompt if head else ""
    used_ids = {vocabulary.ids[subword] for subword in special_tokens.values()}
    used_ids.update(*vocabulary.tokenizer.encode([*head.prompts.values()] if head else []))
    for chunk in batched(lines, _LINES_PER_CHUNK):
        used_ids.update(*vocabulary.encode(chunk))  # as in training
        raw_lines = [prompt + line for line in chunk if prompt or line != normalize_text(line)]
        used_ids.update(*checkpoint.metadata.tokenize_for_embedding(raw_lines))
    alphabet = {"▁"}.union(*(vocabulary.subwords[id_] for id_ in used_ids))
    character_subwords = {
        form
        for character in alphabet
        for form in (character, f"▁{character}", f"##{character}", f"{character}</w>")
    }
    regular_subwords = list(enumerate(vocabulary.subwords))[len(SPECIAL_SUBWORDS) : -1]
    kept = [
        subword
        for id_, subword in regular_subwords
        if id_ in used_ids or subword in character_subwords
    ]
    return restrict_vocabulary(checkpoint, Vocabulary(vocabulary.tokenizer.restrict_to(kept)))


def restrict_vocabulary(checkpoint: Checkpoint, vocabulary: Vocabulary) -> Checkpoint:
    """Keeps the embedding rows of `vocabulary`, which must be a subset of the model's."""
    rows = [checkpoint.metadata.vocabulary.ids[subword] for subword in vocabulary.subwords]
    weights = checkpoint.weights | {
        name: checkpoint.weights[name][rows] for name in _VOCABULARY_WEIGHTS
    }
    return _replace_vocabulary(checkpoint, vocabulary, weights)


def restore_vocabulary(trimmed: Checkpoint, original: Checkpoint) -> Checkpoint:
    """Returns `trimmed` with the embedding rows of `original` that trimming removed."""
    vocabulary = original.metadata.vocabulary
    rows = torch.tensor(
        [vocabulary.ids[subword] for subword in trimmed.metadata.vocabulary.subwords]
    )
    restored = {
        name: original.weights[name].index_copy(0, rows, trimmed.weights[name])
        for name in _VOCABULARY_WEIGHTS
    }
    return _replace_vocabulary(trimmed, vocabulary, trimmed.weights | restored)


def _replace_vocabulary(
    checkpoint: Checkpoint, vocabulary: Vocabulary, weights: dict[str, torch.Tensor]
) -> Checkpoint:
    config = replace(checkpoint.metadata.config, vocab_size=len(vocabulary))
    metadata = replace(checkpoint.metadata, config=config, vocabulary=vocabulary)
    return replace(checkpoint, metadata=metadata, weights=weights)
