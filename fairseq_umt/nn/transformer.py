"""The Transformer: one encoder and one decoder, multilingual or for a single direction."""

import copy
from collections import deque
from collections.abc import Iterator, Mapping
from functools import partial
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fairseq_umt.data.symbols import BOS, PAD
from fairseq_umt.nn.config import TransformerConfig
from fairseq_umt.nn.kv_cache import KVCache
from fairseq_umt.nn.layers import LayerStack, Linear, MaskedLmHead, ResidualState
from fairseq_umt.ops.attention import AttentionMetadata
from fairseq_umt.ops.cached_attention import cached_attention
from fairseq_umt.ops.layout import BatchLayout


class HiddenStates(NamedTuple):
    """Flat hidden states, and their layout in the padded batch."""

    flat: Tensor  # [layout.flat_size, embed_dim]
    layout: BatchLayout

    def pool(self, pooling: str = "mean") -> Tensor:
        """Returns the `mean` or `max` over each row's tokens, including the delimiters.

        The result is `[batch_size, embed_dim]` in float32.
        """
        padded, mask = self.layout.unpack(self.flat), self.layout.non_padding_mask[:, :, None]
        if pooling == "max":
            return padded.masked_fill(~mask, -torch.inf).amax(1).float()
        return (padded * mask).sum(1, dtype=torch.float32) / self.layout.lengths[:, None]


class Transformer(nn.Module):
    """An encoder with an optional decoder.

    `tokens` are `[batch_size, seq_len]`, padded on the right. `languages` are language ids,
    `[batch_size]` or `[batch_size, seq_len]`.
    """

    def __init__(
        self,
        config: TransformerConfig,
        dropout: float = 0.0,
        weights: Mapping[str, Tensor] | None = None,
    ) -> None:
        """Uses `weights` without copying them, or initializes randomly if they are None."""
        super().__init__()
        self.config = config
        self.precision = torch.float32  # of the matrix products
        self.token_embeddings = nn.Parameter(torch.empty(config.vocab_size, config.embed_dim))
        self.position_embeddings = nn.Parameter(torch.empty(config.max_positions, config.embed_dim))
        if config.source_vocab_size:
            self.source_embeddings = nn.Parameter(
                torch.empty(config.source_vocab_size, config.embed_dim)
            )
            self.source_positions = nn.Parameter(
                torch.empty(config.max_positions, config.embed_dim)
            )
        if not config.tied_output:
            self.output_embeddings = nn.Parameter(torch.empty(config.vocab_size, config.embed_dim))
        if config.num_languages:
            self.language_embeddings = nn.Parameter(
                torch.empty(config.num_languages, config.embed_dim)
            )
        self.encoder = LayerStack(config, dropout, is_decoder=False)
        if config.decoder_layers:
            self.decoder = LayerStack(config, dropout, is_decoder=True)
        self.head = MaskedLmHead(config) if config.head_transform else nn.Identity()
        self.output_bias = nn.Parameter(torch.zeros(config.vocab_size))
        if weights is None:
            self._initialize_weights()
        else:
            self.load_state_dict(weights, assign=True)

    @torch.no_grad()
    def _initialize_weights(self) -> None:
        std = self.config.embed_dim**-0.5
        self.token_embeddings.normal_(std=std)
        self.position_embeddings.copy_(
            build_sinusoidal_positions(*self.position_embeddings.shape) * std
        )
        if self.config.source_vocab_size:
            self.source_embeddings.normal_(std=std)
            self.source_positions.copy_(self.position_embeddings)
        if not self.config.tied_output:
            self.output_embeddings.normal_(std=std)
        if self.config.num_languages:
            self.language_embeddings.normal_(std=std / 2)
        for linear in self._get_linear_layers():
            linear.initialize_weights()

    def _get_linear_layers(self) -> list[Linear]:
        return [module for module in self.modules() if isinstance(module, Linear)]

    @property
    def device(self) -> torch.device:
        """The device of the parameters."""
        return self.token_embeddings.device

    @property
    def output_layer(self) -> nn.Parameter:
        """The output projection matrix `[vocab_size, embed_dim]`."""
        return self.token_embeddings if self.config.tied_output else self.output_embeddings

    def encode(
        self, tokens: Tensor, languages: Tensor, positions: Tensor | None = None
    ) -> HiddenStates:
        """Returns the last encoder layer's states. See `encode_layers` for the arguments."""
        return deque(self.encode_layers(tokens, languages, positions), maxlen=1).pop()

    def encode_layers(
        self, tokens: Tensor, languages: Tensor, positions: Tensor | None = None
    ) -> Iterator[HiddenStates]:
        """Lazily yields the states after the embeddings, and after each encoder layer.

        If `positions` `[batch_size, seq_len]` is given, `tokens` must already include any leading
        BOS.
        """
        if positions is None and self.config.leading_bos:
            tokens = F.pad(tokens, (1, 0), value=BOS)
        state, layout = self._embed_padded(self.encoder, tokens, languages, positions)
        self_attention = AttentionMetadata(layout, layout, self.config.num_heads, self.precision)
        yield HiddenStates(state.normed, layout)
        for layer in self.encoder.layers:
            state = layer(state, self_attention)
            yield HiddenStates(state.normed, layout)

    def decode(
        self, previous_tokens: Tensor, languages: Tensor, source: HiddenStates
    ) -> HiddenStates:
        """Returns the decoder states that predict the token after each of `previous_tokens`."""
        state, layout = self._embed_padded(self.decoder, previous_tokens, languages)
        self_attention = AttentionMetadata(
            layout, layout, self.config.num_heads, self.precision, causal=True
        )
        cross_attention = AttentionMetadata(
            layout, source.layout, self.config.num_heads, self.precision
        )
        for layer in self.decoder.layers:
            state = layer(
                state,
                self_attention,
                partial(cross_attention, memory=layer.cross_memory(source.flat)),
            )
        return HiddenStates(state.normed, layout)

    def compute_logits(self, states: Tensor) -> Tensor:
        """Projects `states` `[..., embed_dim]` to `[..., vocab_size]`."""
        return F.linear(
            states, self.output_layer.to(states.dtype), self.output_bias.to(states.dtype)
        )

    def init_kv_cache(
        self, source: HiddenStates, languages: Tensor, max_length: int, beam_size: int = 1
    ) -> KVCache:
        """Allocates a cache of `max_length` tokens for `beam_size` hypotheses of each source."""
        batch_size = len(languages) * beam_size
        layers = self.decoder.layers

        def repeat_for_beam(tensor: Tensor) -> Tensor:
            return tensor.repeat_interleave(beam_size, dim=0)

        return KVCache(
            past=[
                source.flat.new_empty(batch_size * max_length, 2 * self.config.embed_dim)
                for _ in layers
            ],
            past_slots=torch.arange(batch_size * max_length, device=self.device).view(
                batch_size, max_length
            ),
            positions=languages.new_zeros(batch_size),
            source=[layer.cross_memory(source.flat) for layer in layers],
            source_slots=repeat_for_beam(source.layout.flat_indices),
            source_lengths=repeat_for_beam(source.layout.lengths),
            languages=repeat_for_beam(languages),
        )

    def decode_step(self, tokens: Tensor, cache: KVCache) -> Tensor:
        """Appends `tokens` `[batch_size]` (BOS first) to `cache`; returns the next logits."""
        state = self._embed(self.decoder, tokens, cache.positions, cache.languages)
        cache.positions.add_(1)
        attend = partial(cached_attention, num_heads=self.config.num_heads)
        for layer, past, source in zip(self.decoder.layers, cache.past, cache.source, strict=True):
            state = layer(
                state,
                partial(attend, cache=past, slots=cache.past_slots, lengths=cache.positions),
                partial(
                    attend, cache=source, slots=cache.source_slots, lengths=cache.source_lengths
                ),
            )
        return self.compute_logits(state.normed)

    def prepare_for_inference(self, precision: torch.dtype) -> "Transformer":
        """Disables dropout and gradients, and casts the matrices to `precision`, in place."""
        self.float().requires_grad_(False).eval()
        self.precision = precision
        matrices = [
            parameter for linear in self._get_linear_layers() for parameter in linear.parameters()
        ]
        # An encoder-only model uses its embeddings for lookup only, so they stay in float32.
        output_layer = [self.output_layer, self.output_bias] if self.config.decoder_layers else []
        for parameter in [*matrices, *output_layer]:
            parameter.data = parameter.data.to(precision)
        return self

    def copy_for_inference(self) -> "Transformer":
        """Returns a deep copy on which `prepare_for_inference` has been called."""
        return copy.deepcopy(self).prepare_for_inference(self.precision)

    def _embed_padded(
        self, stack: LayerStack, tokens: Tensor, languages: Tensor, positions: Tensor | None = None
    ) -> tuple[ResidualState, BatchLayout]:
        layout = BatchLayout(tokens != PAD)
        if positions is None:
            positions = torch.arange(layout.seq_len, device=self.device)
        # Positions beyond the maximum share the last embedding.
        positions = positions.clamp(max=self.config.max_positions - 1)
        inputs = tokens, positions, languages.view(layout.batch_size, -1)
        return self._embed(
            stack, *(layout.pack(tensor.expand_as(tokens)) for tensor in inputs)
        ), layout

    def _embed(
        self, stack: LayerStack, tokens: Tensor, positions: Tensor, languages: Tensor
    ) -> ResidualState:
        token_name, position_name = self.config.get_embedding_names(stack is self.encoder)
        embedded = F.embedding(positions, getattr(self, position_name))
        embedded += F.embedding(tokens, getattr(self, token_name))
        if self.config.num_languages:
            embedded += F.embedding(languages, self.language_embeddings)
        return stack.init_state(embedded.mul_(self.config.embedding_scale).to(self.precision))


def shift_targets_right(targets: Tensor) -> Tensor:
    """Returns the decoder input for `targets` `[batch_size, seq_len]`, starting with BOS."""
    return F.pad(targets[:, :-1], (1, 0), value=BOS).masked_fill(targets == PAD, PAD)


def build_sinusoidal_positions(
    num_positions: int, embed_dim: int, steps: float | None = None
) -> Tensor:
    """Returns `[num_positions, embed_dim]` sines, followed by cosines.

    The frequency falls from 1 to 1/10,000 over `steps` columns (default: `embed_dim / 2`).
    """
    exponents = torch.arange((embed_dim + 1) // 2, dtype=torch.float64) / (steps or embed_dim / 2)
    angles = torch.arange(num_positions)[:, None] * 1e4**-exponents
    return torch.cat([angles.sin(), angles.cos()], dim=1)[:, :embed_dim].float()
