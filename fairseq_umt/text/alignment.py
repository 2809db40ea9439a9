"""Word alignment of sentence pairs: eflomal in both directions, then grow-diag-final-and."""

import subprocess
import tempfile
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from fairseq_umt.errors import InputError
from fairseq_umt.storage.subprocesses import run_in_subprocesses

if TYPE_CHECKING:
    from eflomal import Aligner

MAX_SENTENCE_WORDS = 1023  # eflomal silently gives a longer sentence no links
_FAST_OPTIONS = {"n_samplers": 1, "rel_iterations": 0.3}
_NEIGHBOR_OFFSETS = ((-1, 0), (0, -1), (1, 0), (0, 1), (-1, -1), (-1, 1), (1, -1), (1, 1))

TokenSequence = Sequence[Hashable]
Alignment = list[tuple[int, int]]


def align_words(
    pairs: Sequence[tuple[TokenSequence, TokenSequence]], quickly: bool = False
) -> tuple[list[Alignment], Counter[str]]:
    """Returns the links of each pair, and the count of each status: aligned, empty or too long.

    `quickly` runs fewer iterations, which suffices for machine translations.
    """
    statuses = [*map(_get_status, pairs)]
    usable = [pair for pair, status in zip(pairs, statuses, strict=True) if status == "aligned"]
    if not usable:
        raise InputError(
            f"no pair has between 1 and {MAX_SENTENCE_WORDS:,} words on both sides to align"
        )
    alignments = map(
        symmetrize_alignments, *_align_both_directions(usable, _FAST_OPTIONS if quickly else {})
    )
    return [next(alignments) if status == "aligned" else [] for status in statuses], Counter(
        statuses
    )


def _get_status(pair: tuple[TokenSequence, TokenSequence]) -> str:
    if not all(pair):
        return "empty"
    return "too long" if max(map(len, pair)) > MAX_SENTENCE_WORDS else "aligned"


def symmetrize_alignments(forward: Alignment, backward: Alignment) -> Alignment:
    """Combines the links of both directions by grow-diag-final-and (Koehn et al. 2005)."""
    links = set(forward) & set(backward)
    candidates = set(forward) ^ set(backward)
    rows, columns = {i for i, _ in links}, {j for _, j in links}

    def add_link(i: int, j: int) -> None:
        links.add((i, j))
        rows.add(i)
        columns.add(j)

    size = -1
    while candidates and size < len(links):
        size = len(links)
        for i, j in sorted(candidates - links):
            if (i not in rows or j not in columns) and any(
                (i + row_offset, j + column_offset) in links
                for row_offset, column_offset in _NEIGHBOR_OFFSETS
            ):
                add_link(i, j)
    for i, j in sorted(forward) + sorted(backward):
        if i not in rows and j not in columns:
            add_link(i, j)
    return sorted(links)


def _align_both_directions(
    pairs: Sequence[tuple[TokenSequence, TokenSequence]], options: dict[str, float]
) -> list[list[Alignment]]:
    """Returns each pair's links in the forward and in the backward direction."""
    source_lines, target_lines = (_encode_words(pair[side] for pair in pairs) for side in (0, 1))
    try:
        import eflomal

        call = partial(_run_aligner, eflomal.Aligner(**options), source_lines, target_lines)
        (outputs,) = run_in_subprocesses([call])
        directions = [[*map(_parse_alignment, output.splitlines())] for output in outputs]
    except (ImportError, OSError, ValueError, subprocess.CalledProcessError) as error:
        raise InputError(f"the word aligner, eflomal, failed: {error}") from None
    if (row_count := min(map(len, directions))) != len(pairs):
        raise InputError(
            f"the word aligner, eflomal, wrote {row_count:,} rows for {len(pairs):,} pairs; "
            f"{tempfile.gettempdir()} may be full"
        )
    return directions


def _encode_words(sentences: Iterable[TokenSequence]) -> list[str]:
    """Replaces words by ids, because eflomal splits at any kind of whitespace."""
    ids: dict[Hashable, str] = {}
    return [" ".join(ids.setdefault(word, str(len(ids))) for word in words) for words in sentences]


def _run_aligner(aligner: "Aligner", source_lines: list[str], target_lines: list[str]) -> list[str]:
    with tempfile.TemporaryDirectory() as temp_directory:
        paths = [Path(temp_directory, name) for name in ("forward", "backward")]
        aligner.align(source_lines, target_lines, *map(str, paths))
        return [path.read_text() for path in paths]


def _parse_alignment(line: str) -> Alignment:
    return [(int(i), int(j)) for i, j in (link.split("-") for link in line.split())]
