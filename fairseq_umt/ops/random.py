"""The kernels' counter-based generator (csrc/random.h), for the references."""

from dataclasses import dataclass

import torch
from torch import Tensor

_UINT32_MASK = 0xFFFFFFFF
_GOLDEN_RATIO = 0x9E3779B9


def _mix_bits(x: Tensor) -> Tensor:
    x = x & _UINT32_MASK
    x = (x ^ (x >> 16)) * 0x7FEB352D & _UINT32_MASK
    x = (x ^ (x >> 15)) * 0x846CA68B & _UINT32_MASK
    return x ^ (x >> 16)


@dataclass(frozen=True)
class Random:
    """A batch of stateless generators, identified by 32-bit keys."""

    key: Tensor

    @classmethod
    def from_ids(cls, seed: Tensor, ids: Tensor) -> "Random":
        """Returns one generator per id, with keys `[len(ids), 1]` that broadcast over counters."""
        return cls(torch.zeros_like(seed)).fold_in(seed).fold_in(ids[:, None])

    def fold_in(self, data: Tensor | int) -> "Random":
        """Returns independent generators derived from the keys and `data`."""
        return Random(
            _mix_bits(_mix_bits(self.key + _GOLDEN_RATIO + (data & _UINT32_MASK)) ^ (data >> 32))
        )

    def random_bits(self, counter: Tensor | int) -> Tensor:
        """Returns 24 random bits per counter."""
        return _mix_bits(self.key ^ (counter * _GOLDEN_RATIO)) >> 8

    def uniform(self, counter: Tensor | int) -> Tensor:
        """Returns float32 values in [0, 1)."""
        return self.random_bits(counter).float() / 2**24

    def randint(self, counter: Tensor | int, high: Tensor | int) -> Tensor:
        """Returns integers in [0, high)."""
        return self.random_bits(counter) * high >> 24
