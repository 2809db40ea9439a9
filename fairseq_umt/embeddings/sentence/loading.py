"""Opens an encoder or word vectors as an `Embedder`."""

from collections.abc import Iterable
from pathlib import Path

from fairseq_umt.checkpoints.loading import open_model
from fairseq_umt.embeddings.sentence.encoder import SentenceEncoder
from fairseq_umt.embeddings.sentence.files import Embedder
from fairseq_umt.embeddings.sentence.pooling import POOLINGS
from fairseq_umt.embeddings.sentence.word_average import WordAverageEmbedder
from fairseq_umt.errors import InputError, require_choice, require_integer
from fairseq_umt.ops.device import PRECISIONS


def load_embedder(
    model: str | Path,
    *,
    layer: int | None = None,
    pooling: str | None = None,
    documents: Iterable[str] | None = None,
    cpu: bool = False,
    precision: str = "auto",
) -> Embedder:
    """Returns the embedder for `model`.

    `model` is a checkpoint, a model directory, a hub name, or a `.vec` file of word vectors.
    `pooling` is `mean` or `max` for an encoder. For word vectors it is `mean`, or `idf` with the
    `documents` to count words in. None selects the model's default.
    """
    require_choice("precision", precision, PRECISIONS)
    if ".vec" not in Path(model).suffixes[-2:]:
        # Opening a model can download and convert it, so the arguments are checked first.
        if pooling is not None:
            require_choice("pooling", pooling, POOLINGS)
        if layer is not None:
            require_integer("layer", layer, 0)
        return SentenceEncoder(open_model(model), layer, pooling, cpu, precision)
    if pooling is not None:
        require_choice("pooling", pooling, ("mean", "idf"))
    if layer is not None:
        raise InputError(f"{model}: word vectors have no layers, got layer={layer!r}")
    if pooling == "idf" and documents is None:
        raise InputError("idf pooling needs the documents to count words in")
    return WordAverageEmbedder(Path(model), documents if pooling == "idf" else None)
