"""Runs the stages of a pipeline in a locked output directory, and resumes after an interruption."""

import hashlib
import json
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from fairseq_umt.data.prepare import RawText
from fairseq_umt.errors import InputError, wrap_load_errors
from fairseq_umt.pipelines.progress import LOG_FILE, Progress, StageStatus, open_progress
from fairseq_umt.storage.atomic import acquire_write_lock, atomic_write, get_lock_path, lock_output
from fairseq_umt.storage.run_state import STATE_FILE, STATE_FORMAT_VERSION, check_state_format
from fairseq_umt.text.corpus_reader import CorpusFile, to_corpus_file
from fairseq_umt.text.glossary import get_glossary_path

_LOCK_FILE = f".{STATE_FILE}.lock"
_FORMAT_KEY_PREFIX = "--format or --columns for the "  # absent from the oldest state files


@dataclass(frozen=True)
class Stage:
    """A unit of work that is not repeated once it has finished."""

    key: str  # stored in the state file, so it must never change
    title: str  # shown to the user
    function: Callable[[], Any]  # returns a JSON value, which is stored
    estimated_seconds: float  # `math.inf` if unknown
    time_limit: float = 0  # in seconds, of a stage that trains until its time is used up


class StageRunner:
    """The state of one output directory. `open_runner` creates it."""

    def __init__(self, directory: Path, state: dict[str, Any], progress: Progress) -> None:
        self.directory, self.progress = directory, progress
        self._state, self._finished = state, state["stages"]
        self._last_finish_time = time.monotonic()

    @property
    def has_finished_stages(self) -> bool:
        """Whether any stage has finished, in this command or an earlier one."""
        return bool(self._finished)

    def get_result(self, key: str, default: Any = None) -> Any:
        """Returns the result of the stage `key`, or `default` if it has not finished."""
        return self._finished[key]["result"] if key in self._finished else default

    def get_seconds(self, stage: Stage) -> float:
        """Returns the measured duration of a finished stage, or else the estimated one."""
        return self._finished.get(stage.key, {}).get("seconds", stage.estimated_seconds)

    def run_stages(self, plan_stages: Callable[[], Sequence[Stage]]) -> None:
        """Runs each unfinished stage in order.

        `plan_stages` is called again after each stage, so later stages may depend on its result.
        """
        for index in count():
            stages = plan_stages()
            if index == len(stages):
                return
            stage = stages[index]
            status = StageStatus(
                f"[{index + 1}/{len(stages)}] {stage.title}",
                stage.estimated_seconds,
                later_seconds=sum(
                    later.estimated_seconds
                    for later in stages[index + 1 :]
                    if later.key not in self._finished
                ),
                earlier_seconds=sum(map(self.get_seconds, stages[:index])),
                earlier_estimate=sum(earlier.estimated_seconds for earlier in stages[:index]),
                has_time_limit=stages[-1].time_limit > 0,
            )
            if stage.key in self._finished:
                self.progress.skip_stage(status)
                continue
            with self.progress.track_stage(status):
                result = stage.function()
            start_time, self._last_finish_time = self._last_finish_time, time.monotonic()
            # Part of the time limit may have been used before an interruption.
            seconds = max(self._last_finish_time - start_time, stage.time_limit)
            self._finished[stage.key] = {"result": result, "seconds": round(seconds, 1)}
            _save_state(self.directory, self._state)


@contextmanager
def open_runner(
    directory: Path, identity: Mapping[str, object], progress: Progress | None = None
) -> Iterator[StageRunner]:
    """Holds the lock of `directory` for the duration of the block.

    `identity` has the settings that must be the same when the pipeline resumes, under their
    stored keys. A nested pipeline passes the `progress` of the outer one. If bad input ends the
    pipeline before it has any output, the directory is removed.
    """
    is_occupied = directory.is_file() or _list_entries(directory) - {_LOCK_FILE}
    if is_occupied and not (directory / STATE_FILE).exists():
        raise InputError(f"{directory}: already exists; remove it or choose another --out")
    if not directory.exists() or get_lock_path(directory).exists():
        with lock_output(directory):  # a command such as `prepare` may be about to create it
            directory.mkdir(exist_ok=True)
    with acquire_write_lock(directory / _LOCK_FILE, directory):
        state = _load_or_create_state(directory, identity)
        try:
            if progress:
                yield StageRunner(directory, state, progress)
            else:
                with open_progress(directory) as progress:
                    yield StageRunner(directory, state, progress)
        except InputError:
            glossaries = (path.name for path in find_glossaries(directory))
            runner_files = LOG_FILE, STATE_FILE, _LOCK_FILE, *glossaries
            if _list_entries(directory).issubset(runner_files):
                for name in runner_files:
                    (directory / name).unlink(missing_ok=True)
                with suppress(OSError):
                    directory.rmdir()
            raise


def find_glossaries(directory: Path) -> list[Path]:
    """Returns the default glossaries of all directions in `directory`."""
    return sorted(directory.glob(get_glossary_path(directory, "*", "*").name))


def _list_entries(directory: Path) -> set[str]:
    """Returns the names in `directory`, without the remains of interrupted atomic writes."""
    return {entry.name for entry in directory.glob("*") if entry.suffix != ".partial"}


def _load_or_create_state(directory: Path, identity: Mapping[str, object]) -> dict[str, Any]:
    if not (directory / STATE_FILE).exists():
        _save_state(directory, {"format": STATE_FORMAT_VERSION, "identity": identity, "stages": {}})
    check_state_format(directory)
    with wrap_load_errors(directory / STATE_FILE):
        state = json.loads((directory / STATE_FILE).read_bytes())
        for key in {**state["identity"], **identity}:
            if key.startswith(_FORMAT_KEY_PREFIX) and key not in state["identity"]:
                continue
            if state["identity"].get(key) != identity.get(key):
                raise InputError(
                    f"{directory}: was started with a different {key}; choose another --out"
                )
    return state


def _save_state(directory: Path, state: Mapping[str, Any]) -> None:
    with atomic_write(directory / STATE_FILE) as path:
        path.write_text(json.dumps(state, indent=1))


def hash_texts(texts: Iterable[RawText]) -> dict[str, list[object]]:
    """Returns the identity entries of input texts: the digest and the format of each file."""
    identity: dict[str, list[object]] = {}
    for text in texts:
        corpus_name = f"{text.split}.{'-'.join(text.corpus_key.languages)}"
        for language, file in text.files.items():
            name = f"{language} text of {corpus_name}"
            for key, value in hash_corpus_file(name, to_corpus_file(file, language)).items():
                identity.setdefault(key, []).append(value)
    return identity


def hash_corpus_file(name: str, file: CorpusFile) -> dict[str, object]:
    """Returns the identity entries of `file`, whose digest is stored under the key `name`."""
    return {name: hash_file(file.path), _FORMAT_KEY_PREFIX + name: file.identity}


def hash_file(path: Path) -> str:
    """Returns the SHA-256 digest of a regular file. A pipe could not be read a second time."""
    if not path.is_file():
        cause = "not a regular file" if path.exists() else "No such file or directory"
        raise InputError(f"{path}: {cause}")
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
