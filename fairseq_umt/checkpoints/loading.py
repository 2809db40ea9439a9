"""Opens a model in any supported format."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from fairseq_umt.checkpoints.checkpoint import Checkpoint, find_checkpoint, load_state
from fairseq_umt.checkpoints.converters import hub
from fairseq_umt.checkpoints.converters.encoder_families import FAMILIES
from fairseq_umt.checkpoints.converters.fairseq import (
    import_fairseq_transformer,
    is_fairseq_transformer,
)
from fairseq_umt.checkpoints.converters.huggingface_encoder import import_encoder
from fairseq_umt.checkpoints.converters.marian import import_marian
from fairseq_umt.checkpoints.converters.sentence_transformers import (
    MODULES_FILE,
    import_sentence_transformer,
)
from fairseq_umt.errors import InputError

_IMPORTERS: dict[str, Callable[..., Checkpoint]] = dict.fromkeys(FAMILIES, import_encoder)
_IMPORTERS["marian"] = import_marian


def open_model(name: str | Path) -> Checkpoint:
    """Opens a fairseq-umt or fairseq checkpoint, a model directory, or a Hugging Face hub name."""
    path = Path(name)
    is_hub_name = (
        not path.exists()
        and path.suffix != ".pt"
        and re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?", str(name))
    )
    if is_hub_name or any((path / file).is_file() for file in (hub.CONFIG_FILE, MODULES_FILE)):
        return import_model(str(name))
    path = find_checkpoint(path)
    state = load_state(path)
    if not is_fairseq_transformer(state):
        return Checkpoint.from_state(state, path)
    with _prefix_errors(path):
        return import_fairseq_transformer(state, path)


def import_model(name: str) -> Checkpoint:
    """Converts the Hugging Face model in the directory or hub repository `name`."""
    with _prefix_errors(name):
        directory = hub.fetch_model_files(name, hub.CONFIG_FILE, MODULES_FILE)
        if (directory / MODULES_FILE).is_file():
            return import_sentence_transformer(name)
        config = hub.read_json(directory / hub.CONFIG_FILE)
        if config.get("model_type") not in _IMPORTERS:
            raise InputError(
                f"is a {config.get('model_type')} model; give one of the families "
                f"{', '.join(_IMPORTERS)}, such as FacebookAI/xlm-roberta-base"
            )
        return _IMPORTERS[config["model_type"]](name, config)


@contextmanager
def _prefix_errors(model: object) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{model}: {error}") from None
