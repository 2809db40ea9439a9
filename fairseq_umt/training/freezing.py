"""Selects the parameters that `--freeze` excludes from training."""

from collections.abc import Sequence

from fairseq_umt.errors import InputError
from fairseq_umt.nn.transformer import Transformer


def freeze_parameters(model: Transformer, parts: Sequence[str]) -> None:
    """Disables gradients for the parameters of `parts`."""
    for name in find_frozen_parameters(model, parts):
        model.get_parameter(name).requires_grad = False
    if not any(parameter.requires_grad for parameter in model.parameters()):
        raise InputError(f"--freeze {','.join(parts)} leaves nothing to train")


def find_frozen_parameters(model: Transformer, parts: Sequence[str]) -> set[str]:
    """Returns the names of the parameters in `parts`.

    A part is `embeddings`, one side's embeddings, a stack, or a layer such as `encoder.0`.
    """
    config = model.config
    source_prefixes = ("source_",) if config.source_vocab_size else ()
    target_prefixes = "token_", "position_", "language_", "output_"
    prefixes_by_part: dict[str, tuple[str, ...]] = {"embeddings": source_prefixes + target_prefixes}
    if source_prefixes:
        prefixes_by_part["source-embeddings"] = source_prefixes
        prefixes_by_part["target-embeddings"] = target_prefixes
    for stack, num_layers in ("encoder", config.encoder_layers), ("decoder", config.decoder_layers):
        if num_layers:
            prefixes_by_part[stack] = (f"{stack}.",)
            prefixes_by_part |= {f"{stack}.{i}": (f"{stack}.{i}.",) for i in range(num_layers)}
            prefixes_by_part[f"{stack}.0"] += (f"{stack}.embedding_norm.",)
    prefixes: tuple[str, ...] = ()
    for part in parts:
        if part not in prefixes_by_part:
            raise InputError(f"--freeze has '{part}'; choose from {', '.join(prefixes_by_part)}")
        prefixes += prefixes_by_part[part]
    return {name for name, _ in model.named_parameters() if name.startswith(prefixes)}
