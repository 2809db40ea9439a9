"""`--format` and `--columns`, which work the same in every subcommand that reads a corpus."""

import argparse
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from fairseq_umt.errors import InputError
from fairseq_umt.text.formats import LINE_FORMATS, RECORD_FORMATS, get_extension_format

if TYPE_CHECKING:
    from fairseq_umt.text.corpus_reader import CorpusFile

_FORMATS = *LINE_FORMATS, *RECORD_FORMATS


class _FileSetting(NamedTuple):
    path: Path | None  # `None` if the flag names no file
    value: str


def add_format_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds `--format` and `--columns`, which `resolve_corpus_files` applies."""
    group = parser.add_argument_group(
        "corpus formats", "files may be compressed; for a pair in one file, name the file twice"
    )
    group.add_argument(
        "--format",
        dest="formats",
        type=partial(_parse_file_setting, choices=_FORMATS),
        action="append",
        default=[],
        metavar="[FILE=]FORMAT",
        help=f"{', '.join(_FORMATS)}; bucc is id, tab, sentence (default: by the extension)",
    )
    group.add_argument(
        "--columns",
        type=_parse_file_setting,
        action="append",
        default=[],
        metavar="[FILE=]A[,B]",
        help="the name or number of the text column for each use of a file (default: the "
        "language, `text`, or the only text columns)",
    )


def resolve_corpus_files(
    args: argparse.Namespace, paths: Sequence[Path], languages: Sequence[str | None] = ()
) -> list["CorpusFile"]:
    """Applies `--format` and `--columns` to a command's corpus `paths`.

    `languages` has the language of each of the first paths, if known. Each further use of a file
    reads its next column, unless the language is that of an earlier use.
    """
    from fairseq_umt.text.corpus_reader import CorpusFile

    file_languages: dict[Path, list[str | None]] = {}
    sides = []
    for path, language in zip(paths, [*languages, *[None] * len(paths)], strict=False):
        known = file_languages.setdefault(path.resolve(), [])
        if language is None or language not in known:
            known.append(language)
        sides.append(len(known) - 1 if language is None else known.index(language))
    for flag, settings in (("--format", args.formats), ("--columns", args.columns)):
        for setting in settings:
            if setting.path and setting.path not in file_languages:
                raise InputError(f"{flag} names {setting.path}, which is not an input corpus")

    formats = {setting.path: setting.value for setting in args.formats}
    # A format without a file name overrides extensions only if it would otherwise have no effect.
    has_unnamed_format = any(get_extension_format(path) == "auto" for path in paths)
    files = []
    for path, side in zip(paths, sides, strict=True):
        keeps_extension = has_unnamed_format and get_extension_format(path) != "auto"
        default_format = "auto" if keeps_extension else formats.get(None, "auto")
        side_languages = tuple(file_languages[path.resolve()])
        columns = _select_columns(args.columns, path, len(side_languages))
        format_name = formats.get(path.resolve(), default_format)
        files.append(CorpusFile(path, format_name, columns, side_languages, side))
    _check_columns_are_used(args.columns, files)
    return files


def build_format_flags(files: Sequence["CorpusFile"]) -> list[str]:
    """Returns the flags with which another command reads `files` in the same way."""
    flags = []
    for file in {file.path: file for file in files}.values():
        if file.format != "auto":
            flags += ["--format", f"{file}={file.format}"]
        if file.columns:
            columns = (use.columns[use.side] for use in files if use.path == file.path)
            flags += ["--columns", f"{file}={','.join(columns)}"]
    return flags


def _parse_file_setting(text: str, choices: Sequence[str] = ()) -> _FileSetting:
    name, _, value = text.rpartition("=")
    if choices and value not in choices:
        raise argparse.ArgumentTypeError(f"must be one of {', '.join(choices)}, got {value!r}")
    return _FileSetting(Path(name).expanduser().resolve() if name else None, value)


def _select_columns(settings: Sequence[_FileSetting], path: Path, count: int) -> tuple[str, ...]:
    """Returns the last list of `count` columns given for `path`, or else for no particular file."""
    columns = {
        setting.path: tuple(setting.value.split(","))
        for setting in settings
        if setting.value.count(",") + 1 == count
    }
    return columns.get(path.resolve(), columns.get(None, ()))


def _check_columns_are_used(
    settings: Sequence[_FileSetting], files: Sequence["CorpusFile"]
) -> None:
    tables = [file for file in files if file.resolved_format in RECORD_FORMATS]
    for path, value in settings:
        if not any(
            path in (None, file.path.resolve()) and ",".join(file.columns) == value
            for file in tables
        ):
            raise InputError(
                f"--columns {value} applies to no input: it needs a file in one of the formats "
                f"{', '.join(RECORD_FORMATS)} (see --format) that is named once for each column"
            )
