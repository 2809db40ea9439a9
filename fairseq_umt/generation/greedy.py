"""Greedy and sampled decoding, for back-translation and validation."""

from dataclasses import dataclass

import torch
from torch import Tensor

from fairseq_umt.data.samplers import round_up_to_bucket
from fairseq_umt.data.symbols import BOS, EOS, PAD, UNK
from fairseq_umt.nn.transformer import HiddenStates, Transformer
from fairseq_umt.ops.layout import BatchLayout
from fairseq_umt.ops.next_token import SamplingConfig, select_next_token

_MIN_BATCH_SIZE = 8  # a smaller batch is no faster


@dataclass(frozen=True)
class LengthLimit:
    """A translation has at most `ratio` × its source's tokens + `extra`, before its EOS."""

    ratio: float
    extra: float

    def compute_limits(self, source: BatchLayout, model: Transformer) -> tuple[Tensor, int]:
        """Returns the maximum lengths `[batch_size]`, and an upper bound that needs no sync."""
        bos_count = int(model.config.leading_bos)
        max_length = model.config.max_source_length - 1  # a translation must fit the encoder too
        steps = min(max(int(self.ratio * (source.seq_len - bos_count) + self.extra), 1), max_length)
        limits = (source.lengths - bos_count).double() * self.ratio + self.extra
        return limits.long().clamp(1, steps), steps


# Large enough for scripts that take far more subwords than their source.
DEFAULT_LENGTH_LIMIT = LengthLimit(2, 10)


def build_allowed_token_mask(model: Transformer) -> Tensor:
    """Returns a bool mask `[vocab_size]` that is false for BOS, PAD, UNK and the mask token."""
    allowed = torch.ones(model.config.vocab_size, dtype=torch.bool)
    allowed[[BOS, PAD, UNK, -1]] = False
    return allowed.to(model.device)


def select_active_rows(is_active: Tensor) -> Tensor | None:
    """Returns the indices of a smaller batch with every active row, or None if it saves little.

    `is_active` is a bool mask `[batch_size]`. This syncs with the host.
    """
    size = round_up_to_bucket(max(int(is_active.sum()), _MIN_BATCH_SIZE))
    if size > 0.85 * len(is_active):
        return None
    return is_active.argsort(descending=True, stable=True)[:size]


@torch.no_grad()
def generate_tokens(
    model: Transformer,
    source: HiddenStates,
    languages: Tensor,
    limit: LengthLimit,
    allowed: Tensor,
    ids: Tensor,
    sampling: SamplingConfig,
) -> tuple[Tensor, Tensor]:
    """Decodes `source` into `languages` `[batch_size]`, greedily or by sampling.

    `allowed` `[num_languages, vocab_size]` masks the output tokens, and `ids` `[batch_size]` seeds
    each row's sampling. Returns tokens `[batch_size, steps]`, arbitrary after a row's first EOS or
    its maximum length, and the maximum lengths `[batch_size]`. A CPU drops finished rows. A GPU
    runs every step, so that the whole decode can be one CUDA graph.
    """
    limits, steps = limit.compute_limits(source.layout, model)
    cache = model.init_kv_cache(source, languages, steps)
    allowed_first = allowed.clone()
    allowed_first[:, EOS] = False
    generated = ids.new_full((len(ids), steps), EOS)
    tokens = torch.full_like(ids, BOS)
    rows = torch.arange(len(ids), device=ids.device)
    is_active = torch.ones_like(rows, dtype=torch.bool)
    for step in range(steps):
        logits = model.decode_step(tokens, cache)
        tokens = select_next_token(
            logits, allowed if step else allowed_first, cache.languages, ids, step, sampling
        )
        generated[:, step].index_copy_(0, rows, tokens)
        if not source.layout.is_packed:
            continue
        is_active &= (tokens != EOS) & (limits[rows] > step + 1)
        if not is_active.any():
            break
        if (active_rows := select_active_rows(is_active)) is not None:
            cache = cache.select(active_rows)
            tokens, rows, ids, is_active = (
                tokens[active_rows],
                rows[active_rows],
                ids[active_rows],
                is_active[active_rows],
            )
    return generated, limits
