"""Flags and argument parsers that several subcommands share."""

import argparse
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from fairseq_umt.cli.corpus_options import add_format_arguments, resolve_corpus_files

if TYPE_CHECKING:
    from fairseq_umt.data.prepare import RawText
    from fairseq_umt.text.corpus_reader import CorpusFile


_LANGUAGE_FILE = r"(\w[\w-]*)=(.+)"
_TEXT_FLAGS = {  # each flag's split, and its help
    "mono": ("train", "monolingual text"),
    "parallel": ("train", "real translations to train on"),
    "synthetic": ("synthetic", "machine translations, then the real text that they came from"),
    "valid": ("valid", "references that choose the checkpoint"),
    "test": ("test", "references for fairseq-generate"),
}


def make_positive_parser[Number: (int, float)](kind: type[Number]) -> Callable[[str], Number]:
    """Returns an argparse type for finite positive numbers of type `kind`."""

    def parse_positive(text: str) -> Number:
        if not 0 < kind(text) < float("inf"):
            raise argparse.ArgumentTypeError(f"must be above 0, not {text}")
        return kind(text)

    return parse_positive


def parse_count(text: str) -> int:
    """Parses a non-negative integer."""
    if int(text) < 0:
        raise argparse.ArgumentTypeError(f"must be 0 or more, not {text}")
    return int(text)


def parse_weight(text: str) -> float:
    """Parses a finite non-negative number."""
    if not 0 <= float(text) < float("inf"):
        raise argparse.ArgumentTypeError(f"must be 0 or more, not {text}")
    return float(text)


def get_provided_flags(args: argparse.Namespace, *names: str) -> dict[str, Any]:
    """Returns the flags among `names` that are not `None`, so the rest keep library defaults."""
    return {name: value for name in names if (value := getattr(args, name)) is not None}


def parse_language_file(text: str) -> dict[str, Path]:
    """Parses `LANG=FILE`."""
    return _parse_language_files(text, _LANGUAGE_FILE, "LANG=FILE")


def parse_language_file_pair(text: str) -> dict[str, Path]:
    """Parses `LANG=FILE,LANG=FILE`, keeping the order of the languages."""
    return _parse_language_files(
        text, f"{_LANGUAGE_FILE},{_LANGUAGE_FILE}", "LANG=FILE,LANG=FILE in two languages"
    )


def _parse_language_files(text: str, pattern: str, metavar: str) -> dict[str, Path]:
    match = re.fullmatch(pattern, text)
    if not match or len(set(match.groups()[::2])) < len(match.groups()) // 2:
        raise argparse.ArgumentTypeError(f"expected {metavar}, not '{text}'")
    names, paths = match.groups()[::2], match.groups()[1::2]
    return {name: Path(path).expanduser() for name, path in zip(names, paths, strict=True)}


def add_text_flags(parser: argparse.ArgumentParser, *names: str) -> None:
    """Adds the repeatable corpus flags in `names`, such as `mono` and `parallel`."""
    group = parser.add_argument_group("text", "UTF-8 corpora; each flag may be repeated")
    for name in names:
        kind, metavar = (
            (parse_language_file, "LANG=FILE")
            if name == "mono"
            else (parse_language_file_pair, "LANG=FILE,LANG=FILE")
        )
        group.add_argument(
            f"--{name}", type=kind, action="append", metavar=metavar, help=_TEXT_FLAGS[name][1]
        )


def add_text_arguments(parser: argparse.ArgumentParser, *extra_flags: str) -> None:
    """Adds the corpus flags for training, `extra_flags` and `--vocab-size`."""
    add_text_flags(parser, "mono", "parallel", *extra_flags, "valid", "test")
    add_format_arguments(parser)
    parser.add_argument(
        "--vocab-size",
        type=make_positive_parser(int),
        metavar="N",
        help="vocabulary size (default: by the corpus size)",
    )


def collect_raw_texts(args: argparse.Namespace) -> list["RawText"]:
    """Returns the corpora given by the flags of `add_text_flags`."""
    return collect_corpora(args)[1]


def collect_corpora(
    args: argparse.Namespace, paths: Sequence[Path] = (), languages: Sequence[str | None] = ()
) -> tuple[list["CorpusFile"], list["RawText"]]:
    """Returns the positional corpora `paths` in `languages`, and those of `add_text_flags`."""
    from fairseq_umt.data.prepare import RawText

    groups = [
        (split, group)
        for name, (split, _) in _TEXT_FLAGS.items()
        for group in getattr(args, name, None) or []
    ]
    files = resolve_corpus_files(
        args,
        [*paths, *(path for _, group in groups for path in group.values())],
        [*languages, *(language for _, group in groups for language in group)],
    )
    text_files = iter(files[len(paths) :])
    texts = [RawText(split, {name: next(text_files) for name in group}) for split, group in groups]
    return files[: len(paths)], texts


def add_dictionary_argument(parser: argparse.ArgumentParser) -> None:
    """Adds `--dictionary`."""
    parser.add_argument(
        "--dictionary",
        type=Path,
        metavar="FILE",
        help="word pairs, one a line, separated by a tab, comma, semicolon or space; either order",
    )


def add_hardware_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds `--cpu` and `--precision`."""
    parser.add_argument("--cpu", action="store_true", help="do not use a GPU")
    parser.add_argument(
        "--precision",
        choices=("auto", "bf16", "fp32"),
        default="auto",
        help="auto is bf16 where that is faster",
    )


def add_encoder_arguments(
    parser: argparse.ArgumentParser,
    poolings: list[str],
    default_layer: str = "the model's, or 2/3 of the depth",
) -> None:
    parser.add_argument(
        "--layer", type=int, metavar="N", help=f"0 is the embeddings (default: {default_layer})"
    )
    parser.add_argument(
        "--pooling",
        choices=poolings,
        help="default: a sentence-transformers model's modules, or mean",
    )
    parser.add_argument(
        "--centre", "--center", action="store_true", help="subtract each text's mean vector"
    )
    parser.add_argument(
        "--whiten",
        action=argparse.BooleanOptionalAction,
        help="also even out the variance of its vectors",
    )
    add_hardware_arguments(parser)


def add_language_pair_argument(parser: argparse.ArgumentParser) -> None:
    """Adds `--langs`."""
    help = "the texts' languages, for a model with language embeddings"
    parser.add_argument("--langs", nargs=2, default=[None, None], metavar="LANG", help=help)


def add_overwrite_argument(parser: argparse.ArgumentParser) -> None:
    """Adds `--overwrite`."""
    parser.add_argument(
        "--overwrite", action="store_true", help="replace an output file that exists"
    )


def add_subcommands(parser: argparse.ArgumentParser, modules: Mapping[str, ModuleType]) -> None:
    """Adds `modules`, each with `add_arguments` and, unless it has subcommands, `main`."""
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, module in modules.items():
        subparser = subparsers.add_parser(name, help=module.__doc__, description=module.__doc__)
        subparser.set_defaults(main=getattr(module, "main", None))
        module.add_arguments(subparser)
