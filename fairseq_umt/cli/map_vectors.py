"""Map two languages' word vectors into one space."""

import argparse
from pathlib import Path

from fairseq_umt.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", type=Path, metavar="SRC.vec")
    parser.add_argument("target", type=Path, metavar="TGT.vec")
    parser.add_argument(
        "--out",
        type=Path,
        required=True,
        metavar="DIR",
        help="a new directory, for src.vec and tgt.vec",
    )
    parser.add_argument(
        "--method", choices=["vecmap", "procrustes", "muse"], help="mapping method (vecmap)"
    )
    options.add_dictionary_argument(parser)
    parser.add_argument(
        "--seeds",
        nargs="+",
        choices=["dictionary", "identical", "nothing"],
        help="seed dictionaries of self-learning (all)",
    )
    parser.add_argument(
        "--adversarial-steps",
        type=options.make_positive_parser(int),
        metavar="N",
        help="updates of --method muse (5,000)",
    )
    parser.add_argument(
        "--restarts",
        type=options.make_positive_parser(int),
        metavar="N",
        help="restarts of --method muse (3)",
    )
    parser.add_argument(
        "--keep-failed", action="store_true", help="write the files even if the mapping fails"
    )


def main(args: argparse.Namespace) -> None:
    from fairseq_umt.embeddings.word.files import transform_file
    from fairseq_umt.embeddings.word.mapper import MIN_AGREEMENT, MappingConfig, map_files
    from fairseq_umt.storage.atomic import atomic_directory, reserve_output_directory

    config = MappingConfig(
        **options.get_provided_flags(args, "method", "seeds", "adversarial_steps", "restarts")
    )
    with reserve_output_directory(args.out):
        mapping = map_files(args.source, args.target, args.dictionary, config)
        if not args.keep_failed:
            mapping.require_success()
        with atomic_directory(args.out) as directory:
            transform_file(args.source, mapping.source, directory / "src.vec")
            transform_file(args.target, mapping.target, directory / "tgt.vec")
    status = "mapped" if mapping.agreement >= MIN_AGREEMENT else "the mapping failed"
    print(f"{args.out}: {status}; {mapping.outcome}")
