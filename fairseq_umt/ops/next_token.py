"""Selects one token for each row of logits."""

from dataclasses import dataclass

import torch
from torch import Tensor

from fairseq_umt.ops import native
from fairseq_umt.ops.random import Random


@dataclass(frozen=True)
class SamplingConfig:
    """The temperature and seed of token sampling."""

    temperature: float  # 0 selects the argmax
    seed: Tensor  # [1]


def select_next_token(
    logits: Tensor,
    allowed: Tensor,
    languages: Tensor,
    ids: Tensor,
    step: int,
    sampling: SamplingConfig,
) -> Tensor:
    """Returns the selected token ids `[batch_size]`.

    A sample depends only on the seed, the row's id and `step`, not on the rest of the batch.

    Args:
        logits: `[batch_size, vocab_size]`.
        allowed: `[language_count, vocab_size]` mask of the tokens that may be selected.
        languages: `[batch_size]` index into `allowed`.
        ids: `[batch_size]` sentence ids.
    """
    native.check_tensor("logits", logits, logits.dtype, None, None)
    batch_size, vocab_size = logits.shape
    native.check_tensor("allowed", allowed, torch.bool, None, vocab_size)
    native.check_tensor("languages", languages, torch.int64, batch_size)
    native.check_tensor("ids", ids, torch.int64, batch_size)
    native.check_tensor("seed", sampling.seed, torch.int64, 1)
    kernel = native.get_kernel_name("next_token", logits.dtype)
    if not native.can_launch(logits.device, kernel):
        return _run_reference(logits, allowed, languages, ids, step, sampling)
    tokens = torch.empty_like(ids)
    native.launch(
        kernel,
        batch_size,
        logits=logits,
        allowed=allowed,
        languages=languages,
        ids=ids,
        seed=sampling.seed,
        tokens=tokens,
        language_count=len(allowed),
        vocab_size=vocab_size,
        step=step,
        temperature=sampling.temperature,
    )
    return tokens


def _run_reference(
    logits: Tensor,
    allowed: Tensor,
    languages: Tensor,
    ids: Tensor,
    step: int,
    sampling: SamplingConfig,
) -> Tensor:
    scores = logits.double().masked_fill(~allowed[languages], -torch.inf)
    if sampling.temperature == 0:
        return scores.argmax(1)
    cumulative = (scores / sampling.temperature).softmax(1).cumsum(1)
    return (cumulative <= Random.from_ids(sampling.seed, ids).uniform(step)).sum(1)
