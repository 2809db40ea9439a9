"""Converts decoder output to source sentences for training, without host synchronization."""

from typing import NamedTuple

import torch
from torch import Tensor

from fairseq_umt.data.symbols import EOS
from fairseq_umt.ops import native
from fairseq_umt.ops.noise import truncate_and_append_eos


class BackTranslationBatch(NamedTuple):
    """Back-translated sentences and their quality statistics."""

    tokens: Tensor  # [batch_size, step_count + 1] each row ends with one EOS, then padding
    statistics: Tensor  # [batch_size, 3] length, copied token count, wrong-language flag


def compute_unigram_costs(counts: Tensor) -> Tensor:
    """Converts counts `[language_count, vocab_size]` to int32 costs in units of 1/1024 nat.

    Fixed-point sums do not depend on the order of summation.
    """
    smoothed = counts.double() + 0.5
    return (-1024 * (smoothed / smoothed.sum(1, keepdim=True)).log()).round().int()


def build_back_translation_batch(
    generated: Tensor,
    max_lengths: Tensor,
    originals: Tensor,
    languages: Tensor,
    unigram_costs: Tensor,
) -> BackTranslationBatch:
    """Truncates each generated row at its first EOS or its maximum length.

    A row is in the wrong language if it is more probable under the input language's unigram model.

    Args:
        generated: `[batch_size, step_count]` decoder output.
        max_lengths: `[batch_size]` maximum number of tokens before the EOS.
        originals: `[batch_size, seq_len]` sentences that were translated.
        languages: `[batch_size, 2]` input and output language ids.
        unigram_costs: `[language_count, vocab_size]` fixed-point negative log-probabilities.
    """
    native.check_tensor("generated", generated, torch.int64, None, None)
    batch_size, step_count = generated.shape
    native.check_tensor("max_lengths", max_lengths, torch.int64, batch_size)
    native.check_tensor("originals", originals, torch.int64, batch_size, None)
    native.check_tensor("languages", languages, torch.int64, batch_size, 2)
    native.check_tensor("unigram_costs", unigram_costs, torch.int32, None, None)
    if not native.can_launch(generated.device, "back_translation_batch"):
        return _run_reference(generated, max_lengths, originals, languages, unigram_costs)
    sources = generated.new_empty(batch_size, step_count + 1)
    statistics = generated.new_empty(batch_size, 3)
    native.launch(
        "back_translation_batch",
        batch_size,
        generated=generated,
        max_lengths=max_lengths,
        originals=originals,
        languages=languages,
        unigram_costs=unigram_costs,
        sources=sources,
        statistics=statistics,
        step_count=step_count,
        seq_len=originals.shape[1],
        language_count=len(unigram_costs),
        vocab_size=unigram_costs.shape[1],
    )
    return BackTranslationBatch(sources, statistics)


def _run_reference(
    generated: Tensor,
    max_lengths: Tensor,
    originals: Tensor,
    languages: Tensor,
    unigram_costs: Tensor,
) -> BackTranslationBatch:
    tokens = torch.nn.functional.pad(generated, (0, 1), value=EOS)
    positions = torch.arange(tokens.shape[1], device=tokens.device)
    is_text = ((tokens == EOS).cumsum(1) == 0) & (positions < max_lengths[:, None])
    is_copied = (tokens[:, :, None] == originals[:, None, :]).any(2)
    cost_differences = (
        unigram_costs[languages[:, 1:], tokens] - unigram_costs[languages[:, :1], tokens]
    )
    statistics = (
        is_text.sum(1),
        (is_copied & is_text).sum(1),
        (cost_differences * is_text).sum(1) > 0,
    )
    return BackTranslationBatch(
        truncate_and_append_eos(tokens, is_text.sum(1)), torch.stack(statistics, 1)
    )
