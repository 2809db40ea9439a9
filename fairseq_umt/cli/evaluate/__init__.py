"""Evaluate translations, word vectors, encoders or mined pairs."""

import argparse

from fairseq_umt.cli.evaluate import hide, matching, mining, translation, words
from fairseq_umt.cli.options import add_subcommands


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_subcommands(
        parser,
        {
            "translation": translation,
            "words": words,
            "matching": matching,
            "mining": mining,
            "hide": hide,
        },
    )
