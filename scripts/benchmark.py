#!/usr/bin/env python3
"""Times fairseq-umt against its baselines, in one run. Use an otherwise idle machine."""

import argparse
import logging
import tempfile
from pathlib import Path

from benchmarks import (
    approximate,
    commands,
    documents,
    embed,
    generate,
    knn,
    learning,
    mapping,
    mlm,
    noise,
    prepare,
    scoring,
    transfer,
    unmt,
)

BENCHMARKS = {
    module.__name__.removeprefix("benchmarks."): module
    for module in (
        *(unmt, noise, mlm, transfer, generate, embed, prepare),
        *(knn, approximate, mapping, commands, learning, scoring, documents),
    )
}


def main():
    logging.root.setLevel(logging.WARNING)  # importing fairseq sets it to DEBUG
    parser = argparse.ArgumentParser(description=__doc__)
    subparsers = parser.add_subparsers(dest="name", required=True)
    for name, module in BENCHMARKS.items():
        module.add_arguments(subparsers.add_parser(name, help=module.__doc__))
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temp_directory:
        BENCHMARKS[args.name].main(args, Path(temp_directory))


if __name__ == "__main__":
    main()
