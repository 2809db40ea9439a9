#!/usr/bin/env python3
"""Downloads Upper Sorbian and German text, and splits it into non-parallel monolingual corpora."""

import argparse
import gzip
import io
import lzma
import random
import sys
import tarfile
from pathlib import Path
from urllib.request import urlopen

from fairseq_umt.errors import InputError
from fairseq_umt.storage.atomic import atomic_directory
from fairseq_umt.text.readers import decode_lines

GITHUB = "https://raw.githubusercontent.com"
WMT_URL = f"{GITHUB}/mariondimarco/WMT22_UnsupVeryLowResMT_Data/3c71b51"
WIKIPEDIA_URL = (
    f"{GITHUB}/MikhailDolgopolov/Upper-Sorbian-Data-and-Experiments"
    "/22468c9e9d9c16ee2af0c2ae210573be60a09c73"
    "/Data/hsb_wikipedia_2016_30K/hsb_wikipedia_2016_30K-sentences.txt"
)
LANGUAGES = "hsb", "de"


def download(url):
    with urlopen(url, timeout=60) as response:
        return io.BytesIO(response.read())


def get_key(line):
    """Lines are compared in lower case, without punctuation or spaces."""
    return "".join(filter(str.isalnum, line.lower()))


def select_unique_lines(lines, excluded_keys):
    """Returns one line for each key outside `excluded_keys`, in a seeded random order."""
    lines_by_key = {get_key(line): line for line in lines}
    selected = [line for key, line in lines_by_key.items() if key and key not in excluded_keys]
    random.Random(0).shuffle(selected)
    return selected


def split_corpora(wmt_url, wikipedia_url):
    """Returns the lines of each output file by its name."""

    def read_wmt_file(name):
        return list(decode_lines(gzip.GzipFile(fileobj=download(f"{wmt_url}/{name}.gz")), name))

    files = {}
    with tarfile.open(fileobj=download(f"{wmt_url}/devtest.tar.gz")) as archive:
        members = {Path(member.name).name: member for member in archive}
        for split, prefix in (("valid", "devel"), ("test", "devel_test")):
            for language in LANGUAGES:
                name = f"{prefix}.hsb-de.{language}"
                lines = decode_lines(archive.extractfile(members[name]), name)
                files[f"{split}.{language}"] = list(lines)
    held_out = {get_key(line) for lines in files.values() for line in lines}
    pairs_2020, pairs_2021 = (
        list(zip(*(read_wmt_file(f"{prefix}.hsb-de.{name}") for name in LANGUAGES), strict=True))
        for prefix in ("train", "train2021")
    )

    files["mono.de"] = select_unique_lines((german for _, german in pairs_2021), held_out)
    german_keys = set(map(get_key, files["mono.de"]))
    translated = {
        get_key(sorbian)
        for sorbian, german in pairs_2020 + pairs_2021
        if get_key(german) in german_keys
    }
    wikipedia = decode_lines(download(wikipedia_url), wikipedia_url)
    sorbian_lines = [
        *(sorbian for sorbian, _ in pairs_2020),
        *read_wmt_file("train_dsb_hsb_62564.hsb"),
        *(row.partition("\t")[2] for row in wikipedia),
    ]
    files["mono.hsb"] = select_unique_lines(sorbian_lines, held_out | translated)

    training_pairs = [pair for pair in pairs_2020 if held_out.isdisjoint(map(get_key, pair))]
    for index, language in enumerate(LANGUAGES):
        files[f"parallel/train.{language}"] = [pair[index] for pair in training_pairs]
    return files


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_directory", type=Path, help="a new directory")
    parser.add_argument("--clone", type=Path, help="a clone of the WMT data repository")
    parser.add_argument("--wikipedia", type=Path, help="Leipzig's *-sentences.txt file")
    args = parser.parse_args()
    wmt_url = args.clone.resolve().as_uri() if args.clone else WMT_URL
    wikipedia_url = args.wikipedia.resolve().as_uri() if args.wikipedia else WIKIPEDIA_URL
    with atomic_directory(args.output_directory) as directory:
        (directory / "parallel").mkdir()
        for name, lines in split_corpora(wmt_url, wikipedia_url).items():
            text = "".join(f"{line}\n" for line in lines)
            (directory / f"{name}.xz").write_bytes(lzma.compress(text.encode()))
            print(f"{name}: {len(lines):,} lines")


if __name__ == "__main__":
    try:
        main()
    except (InputError, OSError) as error:
        sys.exit(f"error: {error}")
