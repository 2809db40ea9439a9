"""The hash that ties a built extension to its sources. setup.py runs this file standalone."""

import hashlib
from pathlib import Path


def hash_sources(source_directory: Path) -> str:
    """Returns the hexadecimal SHA-256 of the names and contents of the C++ and CUDA files."""
    digest = hashlib.sha256()
    for path in sorted(source_directory.rglob("[!.]*")):
        if path.suffix in (".h", ".cpp", ".cu"):
            digest.update(path.relative_to(source_directory).as_posix().encode())
            digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()
