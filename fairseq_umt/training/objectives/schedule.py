"""An objective's weight as a function of the update number."""

import math
from itertools import pairwise

import numpy as np

from fairseq_umt.errors import InputError


class WeightSchedule:
    """A constant, or `update:weight` points such as `0:1,100000:0.1`, linearly interpolated."""

    def __init__(self, text: str, flag: str = "weight") -> None:
        self._held_weight, self._held_until = 0.0, 0
        try:
            points = (
                [point.split(":") for point in text.split(",")] if ":" in text else [["0", text]]
            )
            self._updates = [int(update) for update, _ in points]
            self._weights = [float(weight) for _, weight in points]
            is_increasing = all(
                previous < following for previous, following in pairwise(self._updates)
            )
            if not is_increasing or not all(0 <= weight < math.inf for weight in self._weights):
                raise ValueError
        except ValueError:
            raise InputError(
                f"{flag} must be a non-negative number, or update:weight points with increasing "
                f"updates, such as 0:1,1000:0.1; got '{text}'"
            ) from None

    def hold_weight(self, weight: float, until: int) -> None:
        """Overrides the schedule with `weight` for all updates before `until`."""
        self._held_weight, self._held_until = weight, until

    def __call__(self, update: int) -> float:
        if update < self._held_until:
            return self._held_weight
        return float(np.interp(update, self._updates, self._weights))

    @property
    def is_ever_active(self) -> bool:
        """Whether the weight is positive at any update."""
        return any(self._weights) or self(0) > 0
