"""Maps a padded batch to the flat `[token_count, embed_dim]` tensors that the layers use."""

from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from fairseq_umt.data.samplers import round_up_to_bucket

PACKING_DEVICES = {"cpu"}


class BatchLayout:
    """The positions of a batch's tokens in a flat tensor of `size` rows.

    On a CPU the non-padding tokens are packed contiguously. On a GPU the padding is kept, because
    the packed size would require host synchronization.
    """

    def __init__(self, is_real: Tensor) -> None:
        """Takes a boolean mask `[batch_size, seq_len]` that is true on a prefix of each row."""
        self.non_padding_mask = is_real
        self.batch_size, self.seq_len = is_real.shape
        self.lengths = is_real.sum(1)
        self.is_packed = is_real.device.type in PACKING_DEVICES
        self.flat_size = is_real.numel()
        if self.is_packed:
            self._token_indices = is_real.flatten().nonzero()[:, 0]
            self.non_padding_count = len(self._token_indices)
            # oneDNN compiles a kernel for each matrix size, so sizes are rounded up to buckets.
            self.flat_size = round_up_to_bucket(self.non_padding_count)

    def pack(self, padded: Tensor, padding_value: int = 0) -> Tensor:
        """Converts `[batch_size, seq_len, ...]` to `[size, ...]`."""
        flat = padded.flatten(0, 1)
        if not self.is_packed:
            return flat.contiguous()
        padding = flat.new_full(
            (self.flat_size - self.non_padding_count, *flat.shape[1:]), padding_value
        )
        return torch.cat([flat.index_select(0, self._token_indices), padding])

    def unpack(self, flat: Tensor) -> Tensor:
        """Converts `[size, ...]` to `[batch_size, seq_len, ...]` with arbitrary finite padding."""
        if self.is_packed:
            padded = flat.new_zeros(self.batch_size * self.seq_len, *flat.shape[1:])
            flat = padded.index_copy(0, self._token_indices, flat[: self.non_padding_count])
        return flat.unflatten(0, (self.batch_size, self.seq_len))

    @cached_property
    def cu_seqlens(self) -> Tensor:
        """`[batch_size + 1]` cumulative sequence lengths in the flat tensor, starting at 0."""
        if not self.is_packed:
            return torch.arange(
                0, self.flat_size + 1, self.seq_len, device=self.non_padding_mask.device
            )
        return F.pad(self.lengths.cumsum(0), (1, 0))

    @cached_property
    def flat_indices(self) -> Tensor:
        """`[batch_size, seq_len]` index of each non-padding token in the flat tensor."""
        return self.unpack(torch.arange(self.flat_size, device=self.non_padding_mask.device))
