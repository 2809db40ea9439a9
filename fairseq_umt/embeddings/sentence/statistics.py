"""Counts the input that an embedder truncates or cannot represent."""

import logging
from typing import NamedTuple

from fairseq_umt.errors import InputError

logger = logging.getLogger(__name__)

MAX_UNKNOWN_RATE = 0.75
_WARNING_UNKNOWN_RATE = 0.01


class InputStatistics(NamedTuple):
    """Token counts exclude known tokens without letters, such as spaces and punctuation."""

    line_count: int = 0
    truncated_count: int = 0  # lines
    known_count: int = 0  # tokens
    unknown_count: int = 0

    @property
    def unknown_rate(self) -> float:
        """The fraction of the counted tokens that the vocabulary lacks."""
        return self.unknown_count / max(self.known_count + self.unknown_count, 1)

    def merge(self, other: "InputStatistics") -> "InputStatistics":
        """Returns the counts of both inputs together."""
        return InputStatistics(*(int(a + b) for a, b in zip(self, other, strict=True)))

    def report(self, name: object) -> None:
        """Logs the counts of the input `name`, or rejects it if it is mostly unknown tokens."""
        if self.unknown_rate > MAX_UNKNOWN_RATE:
            raise InputError(
                f"{name}: {self.unknown_rate:.1%} of the tokens are unknown to the model "
                f"(maximum {MAX_UNKNOWN_RATE:.0%}), so its vectors cannot distinguish the "
                "sentences; use a model whose vocabulary covers this language and script"
            )
        is_lossy = self.truncated_count or self.unknown_rate >= _WARNING_UNKNOWN_RATE
        logger.log(
            logging.WARNING if is_lossy else logging.INFO,
            "%s",
            f"{name}: {self.line_count:,} lines; {self.truncated_count:,} over-long lines "
            f"truncated; {self.unknown_rate:.1%} unknown tokens",
        )
