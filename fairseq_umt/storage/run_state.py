"""The name and format version of the state file in a `run`, `smt` or `adapt` directory."""

import json
from contextlib import suppress
from pathlib import Path

from fairseq_umt.errors import check_format_version

STATE_FILE = "run.json"
STATE_FORMAT_VERSION = 1


def check_state_format(directory: Path) -> None:
    """Raises `InputError` if the state file in `directory` has a newer format version.

    A missing file passes, as does another program's file of the same name.
    """
    with suppress(OSError, UnicodeDecodeError, json.JSONDecodeError, KeyError, TypeError):
        version = json.loads((directory / STATE_FILE).read_bytes())["format"]
        check_format_version(directory, "run", version, STATE_FORMAT_VERSION)
