"""prepare against SentencePiece encoding and fairseq-preprocess, with the same vocabulary."""

import os
import sys
from itertools import islice

from benchmarks.text import write_lines
from benchmarks.timing import get_program_path, time_command

from fairseq_umt.cli.options import parse_language_file
from fairseq_umt.data.prepare import RawText, prepare_dataset
from fairseq_umt.data.vocabulary_learning import VocabularyConfig
from fairseq_umt.text.readers import read_lines

_ENCODE_SCRIPT = """
import itertools, sys, sentencepiece
model = sentencepiece.SentencePieceProcessor(sys.argv[1])
with open(sys.argv[2], encoding="utf-8") as text, open(sys.argv[3], "w", encoding="utf-8") as file:
    while lines := [line.rstrip("\\n") for line in itertools.islice(text, 20_000)]:
        file.writelines(" ".join(pieces) + "\\n" for pieces in model.encode(lines, out_type=str))
"""


def add_arguments(parser):
    parser.add_argument("--mono", type=parse_language_file, required=True, metavar="LANG=FILE")
    parser.add_argument("--vocab-size", type=int, default=16_000)


def main(args, temp_directory):
    ((language, path),) = args.mono.items()
    text, sample, model, subwords, baseline_output, output = (
        temp_directory / name for name in ("text", "sample", "model", "subwords", "bin", "data")
    )
    write_lines(text, read_lines(path))
    write_lines(sample, islice(read_lines(path), 30_000))
    vocabulary = VocabularyConfig(args.vocab_size)
    prepare_dataset([RawText("train", {language: sample})], model, 200, vocabulary)
    core_count, sentencepiece_model = len(os.sched_getaffinity(0)), model / "sentencepiece.model"
    commands = {
        "SentencePiece": (
            sys.executable,
            "-c",
            _ENCODE_SCRIPT,
            sentencepiece_model,
            text,
            subwords,
        ),
        "fairseq-preprocess": (
            *(get_program_path("fairseq-preprocess"), "--only-source", "--trainpref", subwords),
            *("--srcdict", model / "dict.txt", "--workers", core_count),
            *("--destdir", baseline_output),
        ),
        "prepare": (
            *(get_program_path("fairseq-umt"), "prepare", f"--mono={language}={text}"),
            *("--model", model, "--out", output),
        ),
    }
    print(f"{text.stat().st_size / 1e6:.0f} MB, {args.vocab_size:,} subwords, {core_count} cores")
    durations = []
    for name, command in commands.items():
        result = time_command(*command)
        durations.append(result.seconds)
        print(f"{name:20}{result.seconds:7.1f} s{result.peak_gigabytes:7.2f} GB", flush=True)
    print(f"ratio: {sum(durations[:2]) / durations[2]:.1f}x")
