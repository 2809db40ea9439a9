"""Errors that a user can correct, and argument checks that raise them."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from numbers import Integral, Real
from typing import cast


class InputError(ValueError):
    """A file, flag or checkpoint is invalid. The one-line message names it and the cause."""


class DivergenceError(InputError):
    """The loss or gradient named by `quantity` is NaN or infinite."""

    def __init__(self, quantity: str) -> None:
        super().__init__(
            f"the {quantity} is not finite, so training stops and its checkpoints are unchanged; "
            "resume from them with a lower --lr"
        )


@contextmanager
def wrap_load_errors(name: object) -> Iterator[None]:
    """Converts any failure to load the stored file `name` into an `InputError`."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise InputError(f"{name}: is damaged or missing ({error!r:.200})") from error


def check_format_version(name: object, kind: str, version: int, max_version: int) -> None:
    """Raises `InputError` if the `kind` format `version` of `name` exceeds `max_version`."""
    if version > max_version:
        raise InputError(f"{name}: has {kind} format {version}; upgrade fairseq-umt")


def require_choice(parameter: str, value: object, choices: Iterable[str]) -> None:
    """Raises `InputError` unless `value` is one of `choices`."""
    allowed = list(choices)
    if not isinstance(value, str) or value not in allowed:
        choice_list = ", ".join(map(repr, allowed))
        raise InputError(f"{parameter} must be one of {choice_list}, got {value!r}")


def require_integer(
    parameter: str, value: object, minimum: int, maximum: int | None = None
) -> None:
    """Raises `InputError` unless `value` is an integer within the inclusive bounds."""
    is_integer = isinstance(value, Integral) and not isinstance(value, bool)
    integer = int(cast(int, value)) if is_integer else None
    if integer is None or integer < minimum or (maximum is not None and integer > maximum):
        bounds = f"of at least {minimum}" if maximum is None else f"between {minimum} and {maximum}"
        raise InputError(f"{parameter} must be an integer {bounds}, got {value!r}")


def require_number(parameter: str, value: object) -> None:
    """Raises `InputError` unless `value` is a real number. Infinity is allowed, NaN is not."""
    if not isinstance(value, Real) or math.isnan(value):
        raise InputError(f"{parameter} must be a number, got {value!r}")
