"""Filters raw training text while spooling it to disk."""

import tempfile
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Set
from itertools import compress, islice, pairwise
from pathlib import Path

import numpy as np

from fairseq_umt.errors import InputError

# An upper bound on the mean token length, to drop long lines before tokenizing them.
_MAX_CHARACTERS_PER_TOKEN = 16
_MAX_REDUNDANT_FRACTION = 0.9  # of rows that are duplicates, or that have identical sides
# The reasons for dropping a row that lose text, and what to do if they affect most of a file.
_REMEDIES = {
    "too long": "put one sentence on each line, pass --format paragraphs for monolingual text, "
    "or raise `prepare`'s --max-length",
    "in valid or test": "the training text must differ from --valid and --test",
    "with an empty side": "check that the sides are aligned, and that --columns is correct",
}


class FilteredText:
    """Rows of one or two aligned lines, spooled to a file so that the input is read only once.

    `files` has the name and the rows of each input. Rows that are empty, repeated, certain to
    exceed `max_length` tokens, or have a line in `excluded_lines` are dropped, and counted for each
    input in `dropped`. Memory use is nine bytes per row.
    """

    def __init__(
        self,
        files: Iterable[tuple[str, Iterable[tuple[str, ...]]]],
        excluded_lines: Set[str],
        max_length: int,
        temp_directory: Path,
    ) -> None:
        self.names: list[str] = []
        self.dropped: list[Counter[str]] = []
        self.byte_count = 0
        hashes, offsets = array("q"), [0]
        with tempfile.NamedTemporaryFile(dir=temp_directory, delete=False) as spool:
            for name, rows in files:
                dropped: Counter[str] = Counter()
                identical_count = 0
                for row in rows:
                    if not all(row):
                        dropped["with an empty side" if any(row) else "empty"] += 1
                    elif max(map(len, row)) > max_length * _MAX_CHARACTERS_PER_TOKEN:
                        dropped["too long"] += 1
                    elif not excluded_lines.isdisjoint(row):
                        dropped["in valid or test"] += 1
                    else:
                        if len(row) == 2 and row[0] == row[1]:
                            identical_count += 1
                        line = "\t".join(row)  # normalized text contains no tab
                        hashes.append(hash(line))
                        self.byte_count += spool.write(f"{line}\n".encode())
                row_count = len(hashes) - offsets[-1]
                check_sides_differ(name, identical_count, row_count)
                check_line_counts(name, dropped + Counter(kept=row_count))
                self.names.append(name)
                self.dropped.append(dropped)
                offsets.append(len(hashes))
        self._spool = Path(spool.name)
        unique_hashes, first_indices = np.unique(np.asarray(hashes), return_index=True)
        self.checksum = hash(unique_hashes.tobytes())  # independent of the order of the rows
        self._is_first = np.zeros(len(hashes), bool)
        self._is_first[first_indices] = True
        self._row_counts = []
        for dropped, (start, end) in zip(self.dropped, pairwise(offsets), strict=True):
            self._row_counts.append(int(self._is_first[start:end].sum()))
            dropped["duplicate"] = end - start - self._row_counts[-1]
        if len(hashes) - len(self) > _MAX_REDUNDANT_FRACTION * len(hashes):
            raise InputError(
                f"{', '.join(self.names)}: {len(hashes) - len(self):,} of {len(hashes):,} lines "
                "are duplicates; check --columns, or remove them if this is the intended text"
            )

    def __len__(self) -> int:
        return int(self._is_first.sum())

    def iter_files(self) -> Iterator[Iterator[tuple[str, ...]]]:
        """Yields the kept rows of each input. Each must be consumed before the next."""
        rows = self._read_rows(self._is_first)
        return (islice(rows, row_count) for row_count in self._row_counts)

    def sample(self, count: int, generator: np.random.Generator) -> list[tuple[str, ...]]:
        """Returns up to `count` random rows, in their original order."""
        row_mask = np.zeros_like(self._is_first)
        row_mask[generator.permutation(np.flatnonzero(self._is_first))[:count]] = True
        return list(self._read_rows(row_mask))

    def _read_rows(self, row_mask: np.ndarray) -> Iterator[tuple[str, ...]]:
        with open(self._spool, "rb") as spool:
            for line in compress(spool, row_mask):
                yield tuple(line[:-1].decode().split("\t"))


def format_line_counts(lines: Counter[str]) -> str:
    """Formats the non-zero counts of `lines`, as in `98 kept, 2 duplicate`."""
    return ", ".join(f"{count:,} {reason}" for reason, count in lines.items() if count)


def check_line_counts(name: str, lines: Counter[str]) -> None:
    """Raises `InputError` if `lines` shows that most of the text of the input `name` is lost."""
    lost_count = sum(lines[reason] for reason in _REMEDIES)
    if lost_count > lines.total() - lost_count - lines["empty"]:
        raise InputError(
            f"{name}: most lines would be dropped ({format_line_counts(lines)}); "
            f"{_REMEDIES[max(_REMEDIES, key=lines.__getitem__)]}"
        )


def check_sides_differ(name: str, identical_count: int, row_count: int) -> None:
    """Raises `InputError` if nearly all of the `row_count` pairs of `name` have identical sides."""
    if identical_count > _MAX_REDUNDANT_FRACTION * row_count:
        raise InputError(
            f"{name}: both sides are identical in {identical_count:,} of {row_count:,} pairs; "
            "give each language its own file or column"
        )
