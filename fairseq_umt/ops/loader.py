"""Finds a build of the extension that matches the package's C++ sources."""

import importlib.metadata
import importlib.util
import logging
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

from fairseq_umt.ops.source_hash import hash_sources

logger = logging.getLogger(__name__)

_BINARY_NAME = f"_C{sysconfig.get_config_var('EXT_SUFFIX')}"


def find_extension(package_directory: Path) -> Path | None:
    """Returns the path of the extension binary to import, or None with a warning.

    An installed package has no sources and uses its own binary. A checkout uses its in-place build
    or an installed package's, provided that the binary contains the hash of the checkout's `csrc`.
    """
    local_binary = package_directory / _BINARY_NAME
    source_directory = package_directory.parent / "csrc"
    if (source_directory / "kernel.h").is_file():
        source_hash = hash_sources(source_directory).encode()
        for binary in _iterate_binaries(local_binary):
            if source_hash in binary.read_bytes():
                return binary
            logger.warning("ignoring %s: it was not built from %s", binary, source_directory)
    elif local_binary.is_file():
        return local_binary
    logger.warning(
        "the kernels are not built, so slower PyTorch code runs; `pip install .` builds them"
    )
    return None


def _iterate_binaries(local_binary: Path) -> Iterator[Path]:
    if local_binary.is_file():
        yield local_binary
    # `--user-dir` can import a checkout in place of the installed package.
    for distribution in importlib.metadata.distributions(name="fairseq-umt"):
        binary = Path(str(distribution.locate_file(f"fairseq_umt/{_BINARY_NAME}")))
        if binary.is_file() and binary.resolve() != local_binary.resolve():
            yield binary


def import_extension(binary: Path) -> ModuleType:
    """Imports the extension from the file `binary`."""
    spec = importlib.util.spec_from_file_location("fairseq_umt._C", binary)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
