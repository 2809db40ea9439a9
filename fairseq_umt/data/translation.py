"""Training batches for translation, with a sub-batch for each objective."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch

from fairseq_umt.data.corpus import Corpus
from fairseq_umt.data.samplers import BatchLimits, MultiCorpusBucketSampler
from fairseq_umt.data.symbols import PAD

BatchArrays = dict[str, np.ndarray]
Sample = dict[str, Any]
EpochBatches = list[Callable[[], Sample]]  # an epoch's batches, each built lazily

# Per epoch. Limits overfitting to a small parallel corpus that is mixed with a large corpus.
_MAX_PARALLEL_REPEATS = 4


@dataclass(frozen=True)
class ObjectiveDataset:
    """The sentences on which one objective trains for one target language."""

    objective: str
    target: Corpus
    target_language: int
    source_languages: tuple[int, ...]  # cycled over epochs
    source: Corpus | None = None  # None if the objective generates its source
    input_language: int | None = None  # the language of `source`, if it is translated first
    augment: Callable[[BatchArrays, np.random.Generator], None] | None = None  # edits in place

    @property
    def lengths(self) -> np.ndarray:
        """The token count of the longer side of each example, `[num_sentences]`."""
        return np.maximum(self.target.lengths, (self.source or self.target).lengths)


def build_translation_epoch(
    datasets: Sequence[ObjectiveDataset],
    max_length: int,
    limits: BatchLimits,
    seed: int,
    epoch: int,
) -> EpochBatches:
    """Returns the batches of `epoch`, skipping examples of more than `max_length` tokens."""
    lengths = [dataset.lengths for dataset in datasets]
    sampler = MultiCorpusBucketSampler(
        lengths, max_length, limits, np.random.default_rng([seed, epoch])
    )

    def build_batch(batch_slice: slice, seq_len: int) -> Sample:
        batches: dict[str, list[BatchArrays]] = {}
        for dataset_index, dataset in enumerate(datasets):
            indices = sampler.orders[dataset_index][batch_slice]
            fraction = _MAX_PARALLEL_REPEATS * len(dataset.target) / sampler.size
            if dataset.source is not None and fraction < 1:
                indices = indices[: math.ceil(fraction * len(indices))]
            arrays = _build_arrays(dataset, dataset_index, indices, seq_len, epoch)
            if dataset.augment:
                batch_seed = seed, epoch, dataset_index, batch_slice.start
                dataset.augment(arrays, np.random.default_rng(batch_seed))
            batches.setdefault(dataset.objective, []).append(arrays)
        return build_sample(
            {objective: concat_batches(group) for objective, group in batches.items()}
        )

    return [partial(build_batch, *batch) for batch in sampler.batches]


def concat_batches(batches: Sequence[BatchArrays]) -> BatchArrays:
    """Concatenates the arrays of `batches` along the batch dimension."""
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


def build_sample(batches: dict[str, BatchArrays]) -> Sample:
    """Converts each objective's arrays to a fairseq sample.

    `blocks` maps an objective to its tensors, and `sizes` to its row count and non-padding token
    count. The sizes are Python integers, so reading them needs no device synchronization.
    """
    return {
        "blocks": {
            objective: {name: torch.from_numpy(array) for name, array in batch.items()}
            for objective, batch in batches.items()
        },
        "sizes": {
            objective: (len(batch["target"]), int((batch["target"] != PAD).sum()))
            for objective, batch in batches.items()
        },
    }


def _build_arrays(
    dataset: ObjectiveDataset, dataset_index: int, indices: np.ndarray, seq_len: int, epoch: int
) -> BatchArrays:
    source_languages = np.array(dataset.source_languages)[
        (indices + epoch) % len(dataset.source_languages)
    ]
    arrays = {
        "target": dataset.target.get_padded_batch(indices, seq_len),
        "languages": np.stack(
            [source_languages, np.full_like(source_languages, dataset.target_language)], axis=1
        ),
        "ids": indices + (dataset_index << 32),
    }
    if dataset.source is not None:
        arrays["source"] = dataset.source.get_padded_batch(indices, seq_len)
    if dataset.input_language is not None:
        arrays["read_language"] = np.full_like(source_languages, dataset.input_language)
    return arrays
