"""An encoder's states, pooled into one vector for each sentence and layer."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from fairseq_umt.checkpoints.sentence_head import SentenceHead
from fairseq_umt.data.corpus import Corpus
from fairseq_umt.data.samplers import BatchLimits, batch_by_length
from fairseq_umt.errors import require_integer
from fairseq_umt.nn.config import TransformerConfig
from fairseq_umt.nn.transformer import HiddenStates, Transformer

POOLINGS = ("mean", "max")
Pooler = Callable[[HiddenStates], Tensor]  # returns [batch_size, dim] float32
_BATCH_TOKENS = {"cpu": 2048, "cuda": 32_768}


def select_layer(config: TransformerConfig, layer: int | None) -> int:
    """Validates `layer`. The default is 2/3 of the depth, where languages tend to align best."""
    if layer is not None:
        require_integer("layer", layer, 0, config.encoder_layers)
    return round(2 * config.encoder_layers / 3) if layer is None else layer


@torch.no_grad()
def iter_layer_states(
    model: Transformer, corpus: Corpus, language: int, layers: Sequence[int]
) -> Iterator[tuple[int, Tensor, HiddenStates]]:
    """Yields (index in `layers`, rows, states) for each batch and ascending layer."""
    for batch in batch_by_length(corpus.lengths, BatchLimits(_BATCH_TOKENS[model.device.type])):
        seq_len = min(int(corpus.lengths[batch].max()), model.config.max_source_length)
        tokens, rows = (
            torch.from_numpy(array).to(model.device, non_blocking=True)
            for array in (corpus.get_padded_batch(batch, seq_len), np.array(batch))
        )
        layer_states = model.encode_layers(tokens, torch.full_like(rows, language))
        for layer, states in enumerate(islice(layer_states, layers[-1] + 1)):
            if layer in layers:
                yield layers.index(layer), rows, states


def pool_layers(
    model: Transformer,
    corpus: Corpus,
    language: int,
    layers: Sequence[int],
    pool: Pooler | None = None,
) -> Tensor:
    """Returns `[len(layers), len(corpus), dim]` on the CPU. Higher layers are not run.

    `pool` is the mean by default. `dim` is `embed_dim`, or the `output_dim` of a `SentenceHead`.
    """
    dim = pool.output_dim if isinstance(pool, SentenceHead) else model.config.embed_dim
    vectors = torch.empty(len(layers), len(corpus), dim, device=model.device)
    for index, rows, states in iter_layer_states(model, corpus, language, layers):
        vectors[index, rows] = pool(states) if pool else states.pool()
    return vectors.cpu()
