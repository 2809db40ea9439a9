"""Wraps an epoch's batches in the iterator that fairseq expects."""

import multiprocessing
import warnings

import torch
from fairseq.data.iterators import EpochBatchIterator

from fairseq_umt.data.translation import EpochBatches, Sample

# fairseq asks for pinned memory with or without a GPU.
warnings.filterwarnings("ignore", message=".*'pin_memory' argument is set as true")


class _BatchDataset(torch.utils.data.Dataset):
    def __init__(self, batches: EpochBatches) -> None:
        self._batches = batches

    def __getitem__(self, index: int) -> Sample:
        return self._batches[index]()


def build_epoch_iterator(
    batches: EpochBatches,
    seed: int,
    epoch: int,
    num_shards: int,
    shard_id: int,
    num_workers: int,
    buffer_size: int,
) -> EpochBatchIterator:
    """Returns one shard's iterator, with `buffer_size` batches prefetched by a thread."""
    if num_workers:  # the batches are closures, which cannot be pickled
        multiprocessing.set_start_method("fork", force=True)
    return EpochBatchIterator(
        _BatchDataset(batches),
        collate_fn=lambda samples: samples[0] if samples else {},  # empty for an exhausted shard
        batch_sampler=[[index] for index in range(len(batches))],
        seed=seed,
        num_shards=num_shards,
        shard_id=shard_id,
        epoch=epoch,
        num_workers=num_workers,
        buffer_size=buffer_size,
    )
