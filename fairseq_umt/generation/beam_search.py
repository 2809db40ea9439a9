"""Beam search, with fairseq's scores and stopping rule."""

from dataclasses import dataclass, fields, replace
from itertools import islice
from typing import NamedTuple

import torch
from torch import Tensor

from fairseq_umt.data.symbols import BOS, EOS
from fairseq_umt.generation.greedy import (
    DEFAULT_LENGTH_LIMIT,
    LengthLimit,
    build_allowed_token_mask,
    select_active_rows,
)
from fairseq_umt.nn.cuda_graphs import CudaGraphRunner, TensorDict, can_capture_graph
from fairseq_umt.nn.kv_cache import KVCache
from fairseq_umt.nn.transformer import Transformer
from fairseq_umt.ops.top_tokens import select_top_tokens


class Hypothesis(NamedTuple):
    """A finished translation; `score` is its length-normalized log-probability."""

    tokens: Tensor  # [length] with the EOS
    log_probabilities: Tensor  # [length]
    score: float


@dataclass
class _Beams:
    """Updated in place. Histories are [sentences, beam, steps]; scores are [sentences, beam]."""

    ids: Tensor  # [sentences]
    limits: Tensor  # [sentences]
    last_tokens: Tensor  # [sentences, beam] the decoder's next input
    scores: Tensor
    tokens: Tensor
    totals: Tensor  # the cumulative log-probability after each token
    finished_scores: Tensor  # -inf where no hypothesis has finished yet
    finished_tokens: Tensor
    finished_totals: Tensor
    is_active: Tensor  # [sentences]

    def select(self, rows: Tensor) -> "_Beams":
        return replace(
            self, **{field.name: getattr(self, field.name)[rows] for field in fields(self)}
        )


@dataclass(frozen=True)
class BeamSearch:
    """Beam search of `size` hypotheses, scored by log-probability / length ** `length_penalty`."""

    size: int = 5
    length_penalty: float = 1.0
    limit: LengthLimit = DEFAULT_LENGTH_LIMIT
    suppressed_tokens: tuple[int, ...] = ()

    @torch.no_grad()
    def __call__(
        self, model: Transformer, source: Tensor, source_language: int, target_language: int
    ) -> list[list[Hypothesis]]:
        """Returns the hypotheses of each row of `source` `[batch_size, seq_len]`, best first."""
        encoded = model.encode(source, source.new_full((len(source),), source_language))
        limits, max_length = self.limit.compute_limits(encoded.layout, model)
        cache = model.init_kv_cache(
            encoded, torch.full_like(limits, target_language), max_length + 1, self.size
        )
        beams = self._init_beams(limits, max_length + 1)
        allowed = build_allowed_token_mask(model)
        allowed[[EOS, *self.suppressed_tokens]] = False  # EOS is scored separately

        def advance(_: TensorDict) -> TensorDict:
            self._advance(
                beams, cache, model.decode_step(beams.last_tokens.flatten(), cache), allowed
            )
            return {}

        is_graphed = can_capture_graph(source.device)
        run_step = CudaGraphRunner(advance) if is_graphed else advance
        results: dict[int, list[Hypothesis]] = {}
        for step in range(max_length + 1):
            run_step({})
            if is_graphed and step % 4 != 3:  # each sync stalls the GPU
                continue
            if not beams.is_active.any():
                break
            if not is_graphed and (active_rows := select_active_rows(beams.is_active)) is not None:
                results |= _collect_finished(beams.select(~beams.is_active))
                beams = beams.select(active_rows)
                cache = cache.select(self._get_hypothesis_indices(active_rows).flatten())
        results |= _collect_finished(beams)
        return [results[row] for row in range(len(source))]

    def _get_hypothesis_indices(self, sentences: Tensor) -> Tensor:
        return sentences[:, None] * self.size + torch.arange(self.size, device=sentences.device)

    def _init_beams(self, limits: Tensor, steps: int) -> _Beams:
        tokens = limits.new_zeros(len(limits), self.size, steps)
        negative_infinity = torch.full_like(tokens[:, :, 0], -torch.inf, dtype=torch.float32)
        scores = negative_infinity.clone()
        scores[:, 0] = 0
        return _Beams(
            ids=torch.arange(len(limits), device=limits.device),
            limits=limits,
            last_tokens=limits.new_full(scores.shape, BOS),
            scores=scores,
            tokens=tokens,
            totals=tokens.float(),
            finished_scores=negative_infinity,
            finished_tokens=tokens.clone(),
            finished_totals=tokens.float(),
            is_active=torch.ones_like(limits, dtype=torch.bool),
        )

    def _advance(self, beams: _Beams, cache: KVCache, logits: Tensor, allowed: Tensor) -> None:
        batch_size, size, steps = beams.tokens.shape
        length = cache.positions[:1]
        top_tokens = select_top_tokens(logits, allowed, min(size, logits.shape[1]))
        candidates, token_log_probs, eos_log_probs = (
            tensor.unflatten(0, (batch_size, size)) for tensor in top_tokens
        )
        eos_scores = beams.scores + eos_log_probs
        scores, indices = (beams.scores[:, :, None] + token_log_probs).flatten(1).topk(size)

        # A hypothesis finishes if EOS ranks among its sentence's top candidates, or at the limit.
        threshold = torch.cat([scores, eos_scores], 1).topk(size).values[:, -1:]
        is_at_limit = length > beams.limits
        finishes = (
            (eos_scores >= threshold) & (length > 1) | is_at_limit[:, None]
        ) & beams.is_active[:, None]
        eos_scores = eos_scores.masked_fill(~finishes, -torch.inf)
        eos_scores, eos_parents = eos_scores.sort(descending=True)
        free_slot_count = beams.finished_scores.isinf().sum(1, keepdim=True)
        eos_scores = eos_scores.masked_fill(
            torch.arange(size, device=length.device) >= free_slot_count, -torch.inf
        )
        is_current_step = torch.arange(1, steps + 1, device=length.device) == length

        def extend_history(history: Tensor, parents: Tensor, value: Tensor | int) -> Tensor:
            return torch.where(
                is_current_step, value, history.take_along_dim(parents[:, :, None], 1)
            )

        pooled = torch.cat([beams.finished_scores, eos_scores / length**self.length_penalty], 1)
        best, order = pooled.topk(size)
        beams.finished_scores.copy_(best)
        for finished, extended in (
            (beams.finished_tokens, extend_history(beams.tokens, eos_parents, EOS)),
            (
                beams.finished_totals,
                extend_history(beams.totals, eos_parents, eos_scores[:, :, None]),
            ),
        ):
            finished.copy_(torch.cat([finished, extended], 1).take_along_dim(order[:, :, None], 1))
        beams.is_active &= best[:, -1].isinf() & ~is_at_limit

        parents = indices // candidates.shape[2]
        beams.last_tokens.copy_(candidates.flatten(1).gather(1, indices))
        beams.scores.copy_(scores)
        beams.tokens.copy_(extend_history(beams.tokens, parents, beams.last_tokens[:, :, None]))
        beams.totals.copy_(extend_history(beams.totals, parents, scores[:, :, None]))
        first_rows = torch.arange(batch_size, device=length.device)[:, None] * size
        cache.reorder((first_rows + parents).flatten())


def _collect_finished(beams: _Beams) -> dict[int, list[Hypothesis]]:
    is_finished = beams.finished_scores != -torch.inf
    tokens, totals = beams.finished_tokens[is_finished], beams.finished_totals[is_finished]
    token_log_probs = totals.diff(prepend=torch.zeros_like(totals[:, :1]))
    lengths = (tokens == EOS).int().argmax(1) + 1
    is_text = torch.arange(tokens.shape[1], device=tokens.device) < lengths[:, None]
    # One split is many times faster than a slice for each hypothesis.
    histories = (
        values[is_text].cpu().split(lengths.tolist()) for values in (tokens, token_log_probs)
    )
    hypotheses = map(Hypothesis, *histories, beams.finished_scores[is_finished].tolist())
    counts = zip(beams.ids.tolist(), is_finished.sum(1).tolist(), strict=True)
    return {id_: [*islice(hypotheses, count)] for id_, count in counts}
