"""Atomic writes and locks for outputs."""

import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import permutations, product
from pathlib import Path

from filelock import FileLock, Timeout

from fairseq_umt.errors import InputError

_PARTIAL_SUFFIX = ".partial"
_MODEL_FILE_SUFFIXES = {".pt", ".bin", ".safetensors", ".json", ".model", ".spm"}


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yields a temporary path of the same name, which is moved to `path` if the block succeeds."""
    path = path.resolve()
    temp_directory = path.with_name(f".{path.name}{_PARTIAL_SUFFIX}")
    temp_directory.mkdir(parents=True, exist_ok=True)
    with acquire_write_lock(temp_directory / "lock", path):
        shutil.rmtree(temp_directory / "new", ignore_errors=True)  # left by a killed command
        try:
            (temp_directory / "new").mkdir()
            yield temp_directory / "new" / path.name
            os.replace(temp_directory / "new" / path.name, path)
        except OSError as error:  # ENOSPC has no file name
            error.filename = error.filename or (str(path) if error.errno else None)
            raise
        finally:
            shutil.rmtree(temp_directory, ignore_errors=True)


@contextmanager
def acquire_write_lock(lock_path: Path, path: Path) -> Iterator[None]:
    """Holds the file `lock_path`, or raises `InputError` naming `path` if it is already held."""
    try:
        acquired_lock = FileLock(lock_path).acquire(timeout=0)
    except Timeout:
        raise InputError(f"{path}: another command is writing it") from None
    with acquired_lock:
        yield


def require_unused(path: Path) -> None:
    """Raises `InputError` if `path` is a file or a non-empty directory."""
    entries = path.iterdir() if path.is_dir() else []
    if path.is_file() or any(entry.suffix != _PARTIAL_SUFFIX for entry in entries):
        raise InputError(f"{path}: already exists; remove it or choose another name")


@contextmanager
def atomic_directory(path: Path) -> Iterator[Path]:
    """Like `atomic_write`, for a directory that must be new or empty."""
    require_unused(path)
    with atomic_write(path) as directory:
        directory.mkdir()
        yield directory


def get_lock_path(path: Path) -> Path:
    """Returns the path of the lock file that `lock_output` holds for the output `path`."""
    path = path.resolve()
    return path.with_name(f".{path.name}.lock")


@contextmanager
def lock_output(path: Path) -> Iterator[None]:
    """Holds `.NAME.lock` beside `path`, or raises `InputError` if another command holds it."""
    lock_path = get_lock_path(path)
    with acquire_write_lock(lock_path, path.resolve()):
        try:
            yield
        finally:
            lock_path.unlink(missing_ok=True)


@contextmanager
def reserve_output_directory(path: Path) -> Iterator[None]:
    """Locks a new or empty output directory for the duration of a command."""
    require_unused(path)
    with lock_output(path):
        require_unused(path)  # the previous lock holder may have just written it
        yield


@contextmanager
def reserve_output_files(
    outputs: Iterable[Path | None], inputs: Iterable[Path | str | None], overwrite: bool
) -> Iterator[None]:
    """Locks a command's output files for its duration. `None` entries are ignored.

    Raises:
        InputError: An output overlaps another output or one of `inputs`, is locked by another
            command, or exists although `overwrite` is false.
    """
    paths = [path for path in outputs if path]
    _require_distinct(paths, [Path(name) for name in inputs if name])
    with ExitStack() as locks:
        for path in paths:
            _require_replaceable(path, overwrite)
            locks.enter_context(lock_output(path))
            _require_replaceable(path, overwrite)  # as in `reserve_output_directory`
        yield


def _require_distinct(outputs: Sequence[Path], inputs: Sequence[Path]) -> None:
    for first, second in permutations(outputs, 2):
        if first.resolve().is_relative_to(second.resolve()):
            raise InputError(f"the outputs {first} and {second} overlap; give each its own path")
    for output, input_path in product(outputs, inputs):
        if output.is_file() and input_path.exists() and _is_read_through(output, input_path):
            raise InputError(
                f"the output {output} would replace the input {input_path}; choose another path"
            )


def _is_read_through(file: Path, input_path: Path) -> bool:
    """Whether `file` is `input_path`, or a model file in that directory."""
    if input_path.is_dir():
        is_inside = file.parent.resolve().is_relative_to(input_path.resolve())
        return is_inside and file.suffix in _MODEL_FILE_SUFFIXES
    return file.samefile(input_path)


def _require_replaceable(path: Path, overwrite: bool) -> None:
    if path.is_file() and not overwrite:
        raise InputError(f"{path}: already exists; choose another name or pass --overwrite")
    if path.exists() and not path.is_file():
        raise InputError(f"{path}: already exists; choose another name")
