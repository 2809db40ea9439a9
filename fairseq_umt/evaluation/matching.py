"""Sentence retrieval accuracy of each encoder layer: is the nearest neighbor the translation?"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from fairseq_umt.embeddings.retrieval import compute_matching_accuracy
from fairseq_umt.embeddings.sentence.encoder import SentenceEncoder
from fairseq_umt.embeddings.sentence.whitening import Whitener
from fairseq_umt.evaluation.plots import create_axes, save_plot


@dataclass(frozen=True)
class LayerScore:
    """The retrieval accuracy of one layer in both directions, in percent."""

    layer: int
    forward: float  # from source to target
    backward: float

    @property
    def mean(self) -> float:
        """The mean of both directions."""
        return (self.forward + self.backward) / 2


def evaluate_layers(
    encoder: SentenceEncoder,
    pairs: Sequence[tuple[str, ...]],
    languages: Sequence[str | None],
    layers: Sequence[int],
    center: bool,
    whiten: bool = False,
    input_names: Sequence[object] = ("source", "target"),
) -> list[LayerScore]:
    """Scores each of `layers` on `pairs`, after centering or whitening each language's vectors."""
    embeddings = []
    for lines, language, name in zip(zip(*pairs, strict=True), languages, input_names, strict=True):
        vectors = torch.from_numpy(encoder.embed_layers(lines, language, layers))
        encoder.statistics.report(name)
        embeddings.append([Whitener.fit(layer, center, whiten)(layer) for layer in vectors])
    return [
        LayerScore(layer, *compute_matching_accuracy(source, target, pairs))
        for layer, source, target in zip(layers, *embeddings, strict=True)
    ]


def select_best_layer(scores: Sequence[LayerScore]) -> LayerScore:
    """Returns the score with the highest mean accuracy."""
    return max(scores, key=lambda score: score.mean)


def plot_matching(
    scores: Sequence[LayerScore], names: Sequence[str], title: str, output_path: Path
) -> None:
    """Plots accuracy against layer as PNG. `names` labels the source and the target."""
    axes = create_axes()
    layers, best = [score.layer for score in scores], select_best_layer(scores)
    axes.plot(layers, [score.forward for score in scores], "o-", label=" → ".join(names))
    axes.plot(layers, [score.backward for score in scores], "s-", label=" → ".join(names[::-1]))
    axes.axvline(
        best.layer,
        color="gray",
        linestyle=":",
        label=f"best: layer {best.layer} ({best.mean:.1f}%)",
    )
    axes.set(
        xlabel="layer (0 is the embeddings)",
        ylabel="matching accuracy (%)",
        xticks=layers,
        ylim=(0, 100),
    )
    save_plot(axes, title, output_path)
