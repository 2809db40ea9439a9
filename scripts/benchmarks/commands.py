"""The time and memory of each command that does not train, including start-up, by input size."""

import shlex
import shutil
from contextlib import chdir
from itertools import cycle, islice
from pathlib import Path

from benchmarks.text import add_pair_argument, write_lines
from benchmarks.timing import describe_device, get_program_path, time_command

from fairseq_umt.text.readers import read_lines

# In the templates, {src} and {tgt} are both a language code and the name of its input file.
_COMMANDS = {
    "help": "--help",
    "translate": "translate {model} --from {src} --to {tgt}",
    "translate --beam 1": "translate {model} --from {src} --to {tgt} --beam 1",
    "embed": "embed {src} --model {model} --out output/src.npy",
    "embed --whiten": "embed {tgt} --model {model} --whiten --out output/tgt.npy",
    "mine --vectors": "mine {src} {tgt} --vectors output/src.npy output/tgt.npy --out output/a.tsv",
    "score --vectors": "score {src} {tgt} --vectors output/src.npy output/tgt.npy --out output/b",
    "evaluate translation": "evaluate translation {src} {tgt} {tgt}",
}
_MIN_CORPUS_LINES = 1000
_CORPUS_COMMANDS = {
    "prepare": "prepare --mono {src}={src} --mono {tgt}={tgt} --out output/data",
    "prepare, 6 languages": "prepare --mono l1={src} --mono l2={tgt} --mono l3={src} "
    "--mono l4={tgt} --mono l5={src} --mono l6={tgt} --out output/six",
    "word-by-word": "word-by-word output/data",
    "prepare --parent": "prepare --parent {model} --parallel new={src},{tgt}={tgt} "
    "--out output/child",
    "align": "align output/child",
    "vectors --epochs 2": "vectors {src} --epochs 2 --out output/src.vec",
    "map": "map output/src.vec output/src.vec --out output/mapped",
}


def add_arguments(parser):
    add_pair_argument(parser, "--text")
    parser.add_argument("--model", type=Path, required=True, help="a translator for --text")
    parser.add_argument("--lines", type=int, nargs="+", default=[1, 10_000, 100_000])
    parser.add_argument("--only", nargs="+", metavar="COMMAND")


def main(args, temp_directory):
    source, target = args.text
    values = {"src": source, "tgt": target, "model": shlex.quote(str(args.model.resolve()))}
    print(f"{describe_device()}\n{'':24}{'lines':>9}{'seconds':>9}{'peak GB':>9}")
    for line_count in args.lines:
        shutil.rmtree(temp_directory / "output", ignore_errors=True)
        for language, path in args.text.items():
            write_lines(temp_directory / language, _iter_unique_lines(path, line_count))
        templates = _COMMANDS | (_CORPUS_COMMANDS if line_count >= _MIN_CORPUS_LINES else {})
        for name, template in templates.items():
            if args.only and name.split()[0].rstrip(",") not in args.only:
                continue
            command = get_program_path("fairseq-umt"), *shlex.split(template.format(**values))
            with chdir(temp_directory):
                seconds, gigabytes, _ = time_command(*command, stdin=source)
            print(f"{name:24}{line_count:9,}{seconds:9.1f}{gigabytes:9.2f}", flush=True)


def _iter_unique_lines(path, line_count):
    """Repeats a text that is too short, with the repetition's index appended to each line."""
    lines = list(islice(filter(None, read_lines(path)), line_count))
    for index, line in enumerate(islice(cycle(lines), line_count)):
        yield f"{line} {index // len(lines)}" if index >= len(lines) else line
