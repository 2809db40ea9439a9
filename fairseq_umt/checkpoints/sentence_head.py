"""What a sentence-transformers model adds to its encoder: input settings, pooling, projections."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from fairseq_umt.nn.transformer import HiddenStates

POOLING_MODES = ("cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken")
# The keys are the class names in `torch.nn`.
DENSE_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "Identity": torch.clone,
    "Tanh": torch.tanh,
    "Sigmoid": torch.sigmoid,
    "ReLU": F.relu,
    "GELU": F.gelu,
    "SiLU": F.silu,
}


@dataclass(frozen=True)
class DenseModule:
    """A linear layer and its activation."""

    weight: Tensor  # [output_dim, input_dim]
    bias: Tensor  # [output_dim]
    activation: str

    def __call__(self, vectors: Tensor) -> Tensor:
        return DENSE_ACTIVATIONS[self.activation](F.linear(vectors, self.weight, self.bias))


@dataclass(frozen=True)
class NormalizeModule:
    """Scales vectors to unit length."""

    def __call__(self, vectors: Tensor) -> Tensor:
        return F.normalize(vectors)


HeadModule = DenseModule | NormalizeModule


@dataclass(frozen=True)
class SentenceHead:
    """Maps the last layer's states to the vectors of `SentenceTransformer.encode`."""

    pooling_modes: tuple[str, ...]  # their results are concatenated
    modules: tuple[HeadModule, ...]
    output_dim: int  # the vectors are truncated to it
    max_length: int  # in tokens, with the prompt and both delimiters
    prompts: dict[str, str]
    default_prompt_name: str | None
    include_prompt: bool  # in the pooling
    prompt_length: int = 0  # in tokens; set by a caller that prepends the prompt, and not stored

    @property
    def prompt(self) -> str:
        """The text that is prepended to every line."""
        return self.prompts[self.default_prompt_name] if self.default_prompt_name else ""

    def __call__(self, states: HiddenStates) -> Tensor:
        """Returns `[batch_size, output_dim]` float32."""
        excludes_prompt = self.prompt_length > 0 and not self.include_prompt
        first_position = 1 + self.prompt_length if excludes_prompt else 0  # BOS is excluded too
        padded = states.layout.unpack(states.flat)[:, first_position:].float()
        mask = states.layout.non_padding_mask[:, first_position:, None]
        pooled = [_pool(mode, padded, mask, first_position) for mode in self.pooling_modes]
        vectors = torch.cat(pooled, dim=1)
        for module in self.modules:
            vectors = module(vectors)
        return vectors[:, : self.output_dim]

    def to(self, device: torch.device) -> "SentenceHead":
        """Returns the head with its weights on `device`."""
        modules = tuple(
            replace(module, weight=module.weight.to(device), bias=module.bias.to(device))
            if isinstance(module, DenseModule)
            else module
            for module in self.modules
        )
        return replace(self, modules=modules)

    def to_state(self) -> dict[str, Any]:
        """Returns the form that a checkpoint stores."""
        return {
            "pooling_modes": list(self.pooling_modes),
            "modules": [*map(_module_to_state, self.modules)],
            "output_dim": self.output_dim,
            "max_length": self.max_length,
            "prompts": self.prompts,
            "default_prompt_name": self.default_prompt_name,
            "include_prompt": self.include_prompt,
        }

    @classmethod
    def from_state(cls, stored: dict[str, Any]) -> "SentenceHead":
        """Parses the result of `to_state`."""
        return cls(
            pooling_modes=tuple(stored["pooling_modes"]),
            modules=tuple(map(_module_from_state, stored["modules"])),
            output_dim=stored["output_dim"],
            max_length=stored["max_length"],
            prompts=stored["prompts"],
            default_prompt_name=stored["default_prompt_name"],
            include_prompt=stored["include_prompt"],
        )


def _pool(mode: str, states: Tensor, mask: Tensor, first_position: int) -> Tensor:
    """Pools `[batch_size, seq_len, embed_dim]` states under a `[batch_size, seq_len, 1]` mask."""
    if mode == "cls":
        return states[:, 0]
    if mode == "max":
        return states.masked_fill(~mask, -torch.inf).amax(1)
    if mode == "lasttoken":
        return states.take_along_dim(mask.sum(1, keepdim=True) - 1, dim=1)[:, 0]
    weights = mask.float()
    if mode == "weightedmean":
        weights = weights * (weights.cumsum(1) + first_position)
    totals = weights.sum(1)
    if mode == "mean_sqrt_len_tokens":
        totals = totals.sqrt()
    return (states * weights).sum(1) / totals


def _module_to_state(module: HeadModule) -> dict[str, Any]:
    if isinstance(module, NormalizeModule):
        return {"type": "normalize"}
    return {
        "type": "dense",
        "weight": module.weight,
        "bias": module.bias,
        "activation": module.activation,
    }


def _module_from_state(stored: dict[str, Any]) -> HeadModule:
    if stored["type"] == "normalize":
        return NormalizeModule()
    return DenseModule(stored["weight"], stored["bias"], stored["activation"])
