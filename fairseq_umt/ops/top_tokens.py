"""The most probable next tokens of each hypothesis."""

from typing import NamedTuple

import torch
from torch import Tensor

from fairseq_umt.data.symbols import EOS
from fairseq_umt.ops import native

_MAX_KERNEL_K = 16  # the kernel makes one pass over the logits per rank


class TopTokens(NamedTuple):
    """The top-k tokens of each row, with their log-probabilities."""

    tokens: Tensor  # [batch_size, k] in descending order of score
    scores: Tensor  # [batch_size, k] -inf beyond the number of allowed tokens
    eos_scores: Tensor  # [batch_size] log-probabilities of the EOS


def select_top_tokens(logits: Tensor, allowed: Tensor, k: int) -> TopTokens:
    """Returns the top k of `logits` `[batch_size, vocab_size]` among `allowed` `[vocab_size]`."""
    native.check_tensor("logits", logits, logits.dtype, None, None)
    batch_size, vocab_size = logits.shape
    native.check_tensor("allowed", allowed, torch.bool, vocab_size)
    if not 1 <= k <= vocab_size:
        raise ValueError(f"k must be between 1 and {vocab_size}, not {k}")
    kernel = native.get_kernel_name("top_tokens", logits.dtype)
    if k > _MAX_KERNEL_K or not native.can_launch(logits.device, kernel):
        return _run_reference(logits, allowed, k)
    scores = logits.new_empty(batch_size, k, dtype=torch.float32)
    tokens, eos_scores = torch.empty_like(scores, dtype=torch.int64), scores.new_empty(batch_size)
    native.launch(
        kernel,
        batch_size,
        logits=logits,
        allowed=allowed,
        tokens=tokens,
        scores=scores,
        eos_scores=eos_scores,
        vocab_size=vocab_size,
        k=k,
    )
    return TopTokens(tokens, scores, eos_scores)


def _run_reference(logits: Tensor, allowed: Tensor, k: int) -> TopTokens:
    log_probabilities = logits.log_softmax(1, dtype=torch.float32)
    scores, tokens = log_probabilities.masked_fill(~allowed, -torch.inf).topk(k)
    return TopTokens(tokens, scores, log_probabilities[:, EOS])
