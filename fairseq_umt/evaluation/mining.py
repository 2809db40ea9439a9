"""Precision, recall and F1 of mined pairs against a gold list."""

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from fairseq_umt.errors import InputError
from fairseq_umt.evaluation.plots import create_axes, save_plot
from fairseq_umt.mining.corpus import MiningCorpus
from fairseq_umt.text.corpus_reader import CorpusFile
from fairseq_umt.text.formats import get_extension_format
from fairseq_umt.text.readers import normalize_text, read_lines
from fairseq_umt.text.tables import COMMON_COLUMN_NAMES, iter_line_splits


class CurvePoint(NamedTuple):
    """Precision and recall, in percent, of the pairs that score above `threshold`."""

    threshold: float  # midway between `min_score` and the highest rejected score
    min_score: float
    pair_count: int
    precision: float
    recall: float

    @property
    def f1(self) -> float:
        """The harmonic mean of precision and recall."""
        return 2 * self.precision * self.recall / (self.precision + self.recall or 1)


def read_curve(pairs: Path, gold: Path, texts: Sequence[Path] = ()) -> list[CurvePoint]:
    """Returns a point for each distinct threshold, from accepting no pair to accepting all.

    `pairs` and `gold` identify sentences by id or by text. Given the BUCC `texts`, they may differ.
    """
    sentences_by_id = [
        dict(zip(corpus.ids or (), corpus.sentences, strict=True))
        for corpus in map(_read_corpus_with_ids, texts)
    ] or [{}, {}]

    def resolve_ids(cells: Sequence[str]) -> tuple[str, ...]:
        return tuple(
            sentences.get(cell, cell)
            for cell, sentences in zip(cells, sentences_by_id, strict=True)
        )

    gold_pairs = {resolve_ids(cells) for _, cells in _read_table(gold, 2)}
    if not gold_pairs:
        raise InputError(f"{gold}: the file is empty")
    for side, text in enumerate(texts):
        if unknown := {pair[side] for pair in gold_pairs}.difference(
            sentences_by_id[side].values()
        ):
            raise InputError(
                f"{gold}: column {side + 1} has '{min(unknown)}', which is not in {text}"
            )
    scores: dict[tuple[str, ...], float] = {}
    for line_number, (score, *cells) in _read_table(pairs, 3):
        try:
            value = float(score)
            if not math.isfinite(value):
                raise ValueError
        except ValueError:
            raise InputError(f"{pairs}: line {line_number} does not start with a score") from None
        scores[resolve_ids(cells)] = max(value, scores.get(resolve_ids(cells), value))
    if (
        scores
        and {source for source, _ in scores}.isdisjoint(source for source, _ in gold_pairs)
        and not texts
    ):
        raise InputError(
            f"{pairs} names no source of {gold}; if one has ids and the other sentences, "
            "give the BUCC texts too"
        )

    ranked = sorted(scores, key=scores.__getitem__, reverse=True)
    values = [*map(scores.__getitem__, ranked), -math.inf]
    curve = [CurvePoint(values[0], math.inf, 0, 0, 0)]
    for count, correct_count in enumerate(accumulate(pair in gold_pairs for pair in ranked), 1):
        if values[count] < values[count - 1]:
            curve.append(
                CurvePoint(
                    (values[count - 1] + values[count]) / 2,
                    values[count - 1],
                    count,
                    100 * correct_count / count,
                    100 * correct_count / len(gold_pairs),
                )
            )
    return curve


def find_best_point(curve: Sequence[CurvePoint]) -> CurvePoint:
    """Returns the point with the highest F1."""
    return max(curve, key=lambda point: point.f1)


def find_point_at_threshold(curve: Sequence[CurvePoint], threshold: float) -> CurvePoint:
    """Returns the point that accepts exactly the pairs that score above `threshold`."""
    return [point for point in curve if point.min_score > threshold][-1]._replace(
        threshold=threshold
    )


def plot_curve(
    curve: Sequence[CurvePoint], selected: CurvePoint, title: str, output_path: Path
) -> None:
    """Plots precision against recall as PNG, and marks the point `selected`."""
    axes = create_axes()
    axes.plot(
        [point.recall for point in curve[1:]],
        [point.precision for point in curve[1:]],
        label="all thresholds",
    )
    axes.plot(
        selected.recall,
        selected.precision,
        "o",
        label=f"threshold {selected.threshold:.5g}: F1 {selected.f1:.1f}",
    )
    axes.set(xlabel="recall (%)", ylabel="precision (%)", xlim=(0, 102), ylim=(0, 102))
    save_plot(axes, title, output_path)


def _read_corpus_with_ids(path: Path) -> MiningCorpus:
    format_name = "bucc" if get_extension_format(path) == "auto" else "auto"
    corpus = MiningCorpus.read(CorpusFile(path, format_name))
    if corpus.ids is None:
        raise InputError(f"{path}: has no `id` column")
    return corpus


def _read_table(path: Path, column_count: int) -> Iterator[tuple[int, list[str]]]:
    """Yields the line number and cells of each row, skipping a header and empty rows."""
    for line_number, line in enumerate(read_lines(path), 1):
        splits = list(iter_line_splits(line))
        if not all(splits):
            continue
        cells = next((cells for cells in splits if len(cells) == column_count), None)
        if cells is None:
            raise InputError(
                f"{path}: line {line_number} has {max(map(len, splits))} columns, "
                f"not {column_count}"
            )
        if line_number > 1 or cells[-1].casefold() not in COMMON_COLUMN_NAMES:
            yield line_number, [*map(normalize_text, cells)]
