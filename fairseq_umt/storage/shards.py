"""Jobs whose results are stored as shards, divided among torchrun ranks and reused on restart."""

import hashlib
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import numpy as np
import torch
import torch.distributed

from fairseq_umt.errors import InputError
from fairseq_umt.storage.atomic import atomic_write, reserve_output_files

FORMAT_VERSION = 1
_BARRIER_TIMEOUT = timedelta(days=30)  # for a slow rank; a dead rank is detected immediately

# A key with every input that the result depends on, and the function that computes the result.
ShardJob = tuple[object, Callable[[], Sequence[np.ndarray]]]


@dataclass(frozen=True)
class ShardStore:
    """The shard directory of one command, as seen by one of `world_size` ranks."""

    directory: Path  # must be accessible to every rank
    rank: int = 0
    world_size: int = 1

    @property
    def is_main_process(self) -> bool:
        """Whether this is rank 0, which writes the outputs."""
        return self.rank == 0

    def map(self, jobs: Iterable[ShardJob]) -> Iterator[list[np.ndarray]]:
        """Runs this rank's unfinished `jobs`, and returns the results of all ranks in order.

        A shard's file name is a hash of its job's key, so shards of other inputs are never reused.
        """
        paths = []
        for index, (key, compute) in enumerate(jobs):
            name = hashlib.sha256(repr((FORMAT_VERSION, index, key)).encode()).hexdigest()
            paths.append(self.directory / f"{name[:32]}.npz")
            if index % self.world_size == self.rank and not paths[-1].exists():
                arrays = compute()
                with atomic_write(paths[-1]) as file:
                    np.savez(file, *arrays)
        self.wait_for_ranks()
        return map(_load_shard, paths)

    def wait_for_ranks(self) -> None:
        """Blocks until every rank has called it. Raises `InputError` if a rank has exited."""
        if self.world_size > 1:
            try:
                torch.distributed.barrier()
            except RuntimeError:
                raise InputError("another rank has stopped; repeat the command to resume") from None


def _load_shard(path: Path) -> list[np.ndarray]:
    with np.load(path) as stored:
        return list(stored.values())


@contextmanager
def open_shard_store(
    outputs: Sequence[Path], inputs: Iterable[Path | str | None], overwrite: bool
) -> Iterator[ShardStore]:
    """Reserves `outputs` for one command, which may consist of several torchrun ranks.

    Rank 0 holds the locks (see `reserve_output_files`), and no rank starts before it has them.
    The shards are stored beside the first output, and removed once the command has succeeded.
    """
    first_output = outputs[0].resolve()
    directory = first_output.parent / f".{first_output.name}.shards"
    rank, world_size = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    shards = ShardStore(directory, rank, world_size)
    with ExitStack() as stack:
        if world_size > 1:
            torch.distributed.init_process_group("gloo", timeout=_BARRIER_TIMEOUT)
            stack.callback(torch.distributed.destroy_process_group)
            if gpu_count := torch.cuda.device_count():
                torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", rank)) % gpu_count)
        if shards.is_main_process:
            stack.enter_context(reserve_output_files(outputs, inputs, overwrite))
        if world_size == 1:
            stack.callback(_remove_if_empty, directory)
        shards.wait_for_ranks()
        yield shards
        if shards.is_main_process:
            shutil.rmtree(directory, ignore_errors=True)


def _remove_if_empty(directory: Path) -> None:
    with suppress(OSError):
        directory.rmdir()
