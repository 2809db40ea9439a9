"""Makes fairseq's `checkpoint_best.pt` and `checkpoint_last.pt` safe to read during training."""

import shutil
from pathlib import Path

from fairseq.file_io import PathManager

from fairseq_umt.storage.atomic import atomic_write


def install_atomic_copy() -> None:
    """Replaces fairseq's copy, which overwrites in place a file that a reader may have mapped."""

    def copy_file(source: str, destination: str, overwrite: bool) -> bool:
        with atomic_write(Path(destination)) as path:
            shutil.copyfile(source, path)
        return True

    PathManager.copy = copy_file
