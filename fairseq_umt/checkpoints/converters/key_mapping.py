"""Renames external state_dict keys, and checks that no weight is unused or missing."""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from fairseq_umt.errors import InputError
from fairseq_umt.nn.config import TransformerConfig
from fairseq_umt.nn.transformer import Transformer

KeyMap = dict[str, tuple[str, ...]]  # each key, and the external keys concatenated into it


def expand_module_keys(modules: KeyMap) -> KeyMap:
    """Expands a map of module names into a map of their weight and bias keys."""
    return {
        f"{key}.{kind}": tuple(f"{name}.{kind}" for name in external)
        for key, external in modules.items()
        for kind in ("weight", "bias")
    }


def map_norm_keys[Norm](
    config: TransformerConfig,
    sublayer_norms: Mapping[str, Norm],
    get_stack_norm: Callable[[str], Norm],
) -> dict[str, Norm]:
    """Maps each layer norm of a stack to the external one.

    `LayerStack` normalizes after each sublayer, so external pre-norms are shifted by one.
    """
    if not config.embedding_norm:
        return dict(sublayer_norms)
    if config.post_norm:
        return {"embedding_norm": get_stack_norm("layernorm_embedding"), **sublayer_norms}
    external = [*sublayer_norms.values(), get_stack_norm("layer_norm")]
    return dict(zip(["embedding_norm", *sublayer_norms], external, strict=True))


def rename_weights(external: Mapping[str, Tensor], key_map: KeyMap) -> dict[str, Tensor]:
    """Applies `key_map`, which must use exactly the keys of `external`."""
    required = {name for group in key_map.values() for name in group}
    if missing := sorted(required - external.keys()):
        raise InputError(f"lacks {len(missing)} of its family's weights, such as {missing[0]}")
    if unused := sorted(external.keys() - required):
        raise InputError(f"has {len(unused)} weights that would go unused, such as {unused[0]}")
    return {key: torch.cat([external[name] for name in group]) for key, group in key_map.items()}


def check_weight_shapes(config: TransformerConfig, weights: Mapping[str, Tensor]) -> None:
    """Raises `InputError` unless `weights` load into a model with `config`."""
    try:
        Transformer(config, weights=weights)
    except RuntimeError as error:
        raise InputError(
            f"its weights do not fit its config ({str(error).splitlines()[1].strip()})"
        ) from None
