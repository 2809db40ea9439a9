"""The preallocated keys and values of incremental decoding."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor


@dataclass(frozen=True)
class KVCache:
    """Keys and values never move: each hypothesis addresses them through slot indices."""

    past: list[Tensor]  # per layer, [batch_size * max_length, 2 * embed_dim]
    past_slots: Tensor  # [batch_size, max_length]
    positions: Tensor  # [batch_size] tokens decoded; a tensor, so that a step can be captured
    source: list[Tensor]  # per layer, [num_source_tokens, 2 * embed_dim]
    source_slots: Tensor  # [batch_size, source_seq_len]
    source_lengths: Tensor  # [batch_size]
    languages: Tensor  # [batch_size] target language ids

    def select(self, indices: Tensor) -> "KVCache":
        """Returns a cache of the hypotheses at `indices`, which shares the keys and values."""
        names = "past_slots", "positions", "source_slots", "source_lengths", "languages"
        return replace(self, **{name: getattr(self, name)[indices] for name in names})

    def reorder(self, parent_indices: Tensor) -> None:
        """Gives each hypothesis the history of its parent, which must have the same source."""
        positions = torch.arange(self.past_slots.shape[1], device=parent_indices.device)
        is_past = positions < self.positions[:, None]
        self.past_slots.copy_(
            torch.where(is_past, self.past_slots[parent_indices], self.past_slots)
        )
