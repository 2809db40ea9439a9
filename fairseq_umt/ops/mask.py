"""Whole-word masking for masked language modeling."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from fairseq_umt.data.symbols import PAD, SPECIAL_SUBWORDS
from fairseq_umt.ops import native
from fairseq_umt.ops.noise import MAX_SORT_KEY, SentenceBatch
from fairseq_umt.ops.random import Random

_FRACTION_SCALE = 2**16
_EXTRA_CAPACITY = 8  # lets the last selected word exceed the token budget


class MaskedTokens(NamedTuple):
    """Masked sentences and their prediction targets."""

    tokens: Tensor  # [batch_size, seq_len]
    positions: Tensor  # [batch_size, capacity] selected positions, then zeros
    targets: Tensor  # [batch_size, capacity] original tokens, then padding


def mask_words(sentences: SentenceBatch, fraction: float) -> MaskedTokens:
    """Selects `fraction` of each row's tokens, in whole words and excluding delimiters.

    Of the selected words, 80% are masked, 10% are replaced by random tokens and 10% are unchanged.
    """
    if not 0 < fraction <= 1:
        raise ValueError(f"fraction must be in the range (0, 1], not {fraction}")
    tokens = sentences.tokens
    batch_size, seq_len = tokens.shape
    capacity = min(math.ceil(fraction * seq_len) + _EXTRA_CAPACITY, seq_len)
    scaled_fraction = round(fraction * _FRACTION_SCALE)
    if not native.can_launch(tokens.device, "mask"):
        return _run_reference(sentences, capacity, scaled_fraction)
    masked = torch.empty_like(tokens)
    positions, targets = tokens.new_empty(2, batch_size, capacity)
    native.launch(
        "mask",
        batch_size,
        **sentences.get_kernel_parameters(),
        masked=masked,
        positions=positions,
        targets=targets,
        capacity=capacity,
        mask_fraction=scaled_fraction,
    )
    return MaskedTokens(masked, positions, targets)


def _run_reference(sentences: SentenceBatch, capacity: int, scaled_fraction: int) -> MaskedTokens:
    tokens, word_indices = sentences.tokens, sentences.compute_word_indices()
    random = Random.from_ids(sentences.seed, sentences.ids)
    order_random, action_random, replacement_random, rounding_random = (
        random.fold_in(stream) for stream in range(4)
    )

    keys = torch.where(
        word_indices >= 0,
        order_random.random_bits(word_indices) >> 6 << 12 | word_indices,
        MAX_SORT_KEY,
    )
    sorted_keys, positions = keys.sort(stable=True)
    start, end = (torch.searchsorted(sorted_keys, keys, right=right) for right in (False, True))
    budget = (
        (word_indices >= 0).sum(1, keepdim=True) * scaled_fraction
        + rounding_random.randint(0, _FRACTION_SCALE)
        - _FRACTION_SCALE // 2
    )
    is_selected = (
        (word_indices >= 0) & ((start + end) * (_FRACTION_SCALE // 2) <= budget) & (end <= capacity)
    )

    first_subword = len(SPECIAL_SUBWORDS)
    columns = torch.arange(tokens.shape[1], device=tokens.device)
    actions = torch.where(is_selected, action_random.randint(word_indices, 10), 9)
    replacements = torch.where(
        actions < 8,
        sentences.mask_id,
        first_subword + replacement_random.randint(columns, sentences.mask_id - first_subword),
    )
    positions = positions[:, :capacity]
    is_used = is_selected.gather(1, positions)
    targets = torch.where(is_used, tokens.gather(1, positions), PAD)
    return MaskedTokens(
        torch.where(actions == 9, tokens, replacements), positions * is_used, targets
    )
