"""Print the path to give fairseq's commands as --user-dir."""

import argparse

from fairseq_umt import USER_DIR


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds no arguments."""


def main(args: argparse.Namespace) -> None:
    """Prints the package directory."""
    print(USER_DIR)
