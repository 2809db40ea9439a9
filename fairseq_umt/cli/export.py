"""Write a model in another program's format."""

import argparse
from pathlib import Path

from fairseq_umt.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help="a checkpoint or model directory")
    parser.add_argument(
        "--format",
        choices=["ctranslate2", "huggingface", "moses"],
        default="ctranslate2",
        help="for a neural translator (the default), an imported encoder, or a phrase-based system",
    )
    parser.add_argument("--from", dest="source", metavar="LANG", help="for ctranslate2")
    parser.add_argument("--to", dest="target", metavar="LANG")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="output directory")


def main(args: argparse.Namespace) -> None:
    from fairseq_umt.checkpoints.checkpoint import find_run_checkpoint
    from fairseq_umt.checkpoints.converters.ctranslate2 import export_ctranslate2
    from fairseq_umt.checkpoints.converters.huggingface_export import export_huggingface
    from fairseq_umt.checkpoints.loading import open_model
    from fairseq_umt.generation.selection import SMT_DIRECTORY, select_phrase_based_system
    from fairseq_umt.smt.translator import SMT_MANIFEST_FILE, PhraseBasedTranslator
    from fairseq_umt.storage.atomic import reserve_output_directory

    with reserve_output_directory(args.out):
        system_directory = select_phrase_based_system(args.model)
        if args.format == "moses":
            if not system_directory and (args.model / SMT_DIRECTORY / SMT_MANIFEST_FILE).exists():
                raise InputError(
                    f"{args.model}: translates with its neural model, which --format moses cannot "
                    f"hold; for the worse phrase-based system, export {args.model / SMT_DIRECTORY}"
                )
            PhraseBasedTranslator.open(system_directory or args.model).export_moses(args.out)
        elif system_directory:
            message = f"{args.model}: translates with a phrase-based system; give --format moses"
            if checkpoint := find_run_checkpoint(args.model):
                message += f", or for the worse neural model, export {checkpoint}"
            raise InputError(message)
        elif args.format == "huggingface":
            export_huggingface(open_model(args.model), args.out)
        elif args.source and args.target:
            export_ctranslate2(open_model(args.model), (args.source, args.target), args.out)
        else:
            raise InputError(
                "a CTranslate2 model has one direction; give it as --from LANG --to LANG"
            )
