"""The axes, legend and file output that all plots share."""

from pathlib import Path
from typing import cast

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fairseq_umt.storage.atomic import atomic_write


def create_axes() -> Axes:
    """Returns the axes of a new figure, without using pyplot's global state."""
    axes = Figure(figsize=(7, 4.2), dpi=150, layout="constrained").add_subplot()
    axes.grid(alpha=0.3)
    return axes


def save_plot(axes: Axes, title: str, output_path: Path) -> None:
    """Adds `title` and a legend to `axes`, and writes the figure as PNG."""
    # Labels hold file names, which matplotlib would hide after a "_" and typeset between "$"s.
    lines = axes.get_lines()
    legend = axes.legend(lines, ["" for _ in lines])
    for text, content in zip(
        [axes.title, *legend.get_texts()],
        [title, *(line.get_label() for line in lines)],
        strict=True,
    ):
        text.set(text=content, parse_math=False)
    with atomic_write(output_path) as path:
        cast(Figure, axes.figure).savefig(path, format="png")
