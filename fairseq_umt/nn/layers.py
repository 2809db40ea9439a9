"""Transformer layers, on flat hidden states `[num_tokens, embed_dim]`."""

from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fairseq_umt.nn.config import TransformerConfig
from fairseq_umt.ops.add_norm import NormConfig, add_norm

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": F.relu,
    "gelu": F.gelu,
    "swish": F.silu,
    "silu": F.silu,
}

AttentionFunction = Callable[[Tensor], Tensor]


class ResidualState(NamedTuple):
    """The output of a sublayer."""

    normed: Tensor  # the next sublayer's input, in the compute dtype
    residual: Tensor  # the residual stream, in float32


class Linear(nn.Linear):
    """A linear layer that casts its parameters to the dtype of its input."""

    def reset_parameters(self) -> None:
        """Does nothing, so that a model that is about to be loaded draws no random numbers."""

    def initialize_weights(self) -> None:
        """Samples the weight with variance `1 / (2 * in_features)`, and zeroes the bias."""
        nn.init.normal_(self.weight, std=(2 * self.in_features) ** -0.5)
        nn.init.zeros_(self.bias)

    def forward(self, input: Tensor) -> Tensor:
        """Maps `[..., in_features]` to `[..., out_features]`."""
        return F.linear(input, self.weight.to(input.dtype), self.bias.to(input.dtype))


class AddNorm(nn.Module):
    """Dropout, residual addition and layer norm. With pre-norm, it is the next sublayer's norm."""

    def __init__(self, config: TransformerConfig, dropout: float) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(config.embed_dim))
        self.bias = nn.Parameter(torch.zeros(config.embed_dim))
        self._training_config = NormConfig(dropout, config.norm_epsilon, config.post_norm)
        self._inference_config = self._training_config._replace(dropout=0.0)

    def forward(self, branch: Tensor, residual: Tensor) -> ResidualState:
        """Adds `branch` to `residual`, both `[num_tokens, embed_dim]`, and normalizes the sum."""
        norm_config = self._training_config if self.training else self._inference_config
        return ResidualState(*add_norm(branch, residual, self.weight, self.bias, norm_config))


class _AddOnly(nn.Dropout):
    def forward(self, branch: Tensor, residual: Tensor) -> ResidualState:  # type: ignore[override]
        summed = residual + super().forward(branch)
        return ResidualState(summed.to(branch.dtype), summed)


class TransformerLayer(nn.Module):
    """Self-attention, optional cross-attention, and a feed-forward sublayer."""

    def __init__(
        self, config: TransformerConfig, dropout: float, has_cross_attention: bool
    ) -> None:
        super().__init__()
        embed_dim = config.embed_dim
        self.attention_in = Linear(embed_dim, 3 * embed_dim)
        self.attention_out = Linear(embed_dim, embed_dim)
        self.attention_norm = AddNorm(config, dropout)
        if has_cross_attention:
            self.cross_query = Linear(embed_dim, embed_dim)
            self.cross_memory = Linear(embed_dim, 2 * embed_dim)
            self.cross_out = Linear(embed_dim, embed_dim)
            self.cross_norm = AddNorm(config, dropout)
        self.expand = Linear(embed_dim, config.ffn_dim)
        self.contract = Linear(config.ffn_dim, embed_dim)
        self.feed_forward_norm = AddNorm(config, dropout)
        self._activation = ACTIVATIONS[config.activation]

    def forward(
        self,
        state: ResidualState,
        self_attention: AttentionFunction,
        cross_attention: AttentionFunction | None = None,
    ) -> ResidualState:
        """Applies the layer. Each attention function maps projected inputs to context vectors."""
        context = self_attention(self.attention_in(state.normed))
        state = self.attention_norm(self.attention_out(context), state.residual)
        if cross_attention:
            context = cross_attention(self.cross_query(state.normed))
            state = self.cross_norm(self.cross_out(context), state.residual)
        hidden = self._activation(self.expand(state.normed))
        return self.feed_forward_norm(self.contract(hidden), state.residual)


class MaskedLmHead(nn.Module):
    """BERT's dense layer, activation and layer norm before the output projection."""

    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.dense = Linear(config.embed_dim, config.embed_dim)
        self.norm = nn.LayerNorm(config.embed_dim, config.norm_epsilon)
        self._activation = ACTIVATIONS[config.activation]

    def forward(self, states: Tensor) -> Tensor:
        """Transforms `states` `[num_tokens, embed_dim]`, keeping their shape and dtype."""
        return self.norm(self._activation(self.dense(states)).float()).to(states.dtype)


class LayerStack(nn.Module):
    """The embedding norm and the layers of an encoder or a decoder."""

    def __init__(self, config: TransformerConfig, dropout: float, is_decoder: bool) -> None:
        super().__init__()
        num_layers = config.decoder_layers if is_decoder else config.encoder_layers
        self.embedding_norm = (
            AddNorm(config, dropout) if config.embedding_norm else _AddOnly(dropout)
        )
        self.layers = [TransformerLayer(config, dropout, is_decoder) for _ in range(num_layers)]
        for index, layer in enumerate(self.layers):
            self.add_module(str(index), layer)

    def init_state(self, embedded: Tensor) -> ResidualState:
        """Returns the first layer's input for `embedded` `[num_tokens, embed_dim]`."""
        return self.embedding_norm(embedded, torch.zeros_like(embedded, dtype=torch.float32))
