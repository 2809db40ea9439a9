"""Machine translation for languages with few translations or none: a fairseq plugin."""

import importlib
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fairseq_umt.errors import InputError

if TYPE_CHECKING:
    from fairseq_umt.api import embed, load, map_vectors, mine

__all__ = ["USER_DIR", "InputError", "embed", "load", "map_vectors", "mine"]

USER_DIR = Path(__file__).absolute().parent


def __getattr__(name: str) -> Any:
    """Imports the API functions lazily, since importing PyTorch would delay `--help`."""
    if name not in __all__:
        raise AttributeError(f"module 'fairseq_umt' has no attribute '{name}'")
    return getattr(importlib.import_module("fairseq_umt.api"), name)


# fairseq takes seconds to import, so the plugin registers itself only under fairseq's commands.
# Other programs import `fairseq_umt.plugin` when they need it.
if "fairseq" in sys.modules:
    importlib.import_module("fairseq_umt.plugin")
