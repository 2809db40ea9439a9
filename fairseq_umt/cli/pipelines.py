"""What the subcommands `run`, `smt` and `adapt` share."""

import argparse
import logging
import shlex


def add_verbose_argument(parser: argparse.ArgumentParser) -> None:
    """Adds `--verbose`, which `set_log_level` applies."""
    parser.add_argument(
        "--verbose", action="store_true", help="also print each stage's fairseq-train command"
    )


def set_log_level(args: argparse.Namespace) -> None:
    """Enables the package's debug messages if `--verbose` was given."""
    if args.verbose:
        logging.getLogger("fairseq_umt").setLevel(logging.DEBUG)


def print_result(kind: str, path: object, *arguments: object) -> None:
    """Prints the path of a pipeline's model, and the `fairseq-umt` command that uses it."""
    print(f"The {kind} is {path}. Try:\n{shlex.join(['fairseq-umt', *map(str, arguments)])}")
