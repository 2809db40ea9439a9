#!/usr/bin/env python3
"""Downloads Multi30k, and splits it so that English shares no image with the other languages."""

import argparse
import gzip
import hashlib
import lzma
import random
import sys
import unicodedata
from pathlib import Path
from urllib.request import urlopen

from fairseq_umt.errors import InputError
from fairseq_umt.storage.atomic import atomic_directory
from fairseq_umt.text.readers import decode_lines

BASE_URL = (
    "https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a"
)
IMAGE_COUNT = 29_000
# Of each output file, so that they verify the split as well as the download.
CHECKSUMS = {
    "mono.en": "b9df29e8a462161a1de3e1285602a26b",
    "mono.de": "800b5d7c8eeff14bb964d23ced492636",
    "mono.fr": "f4456dbafeb07db9508870fa0c96042d",
    "valid.en": "eecab95d3e8e3b4e82c0e049625a6aa8",
    "valid.de": "e4a42d2b6885a4902dd3ccbfb91a8f9b",
    "valid.fr": "8cffbc5bd805e045c7b468f2b8b7b47c",
    "test.en": "a1efdee92d83876dbd9bc65f019b58ed",
    "test.de": "bb3e48712d8d4f8d6e16352ea830d2b3",
    "test.fr": "a15d2fd11c0fe4b36a395ea2f1261047",
    "parallel/train.en": "b3c14b23af0c8beb427ea6cf3acf9abe",
    "parallel/train.de": "5f5a16f51d74e73cea19c401b60c6d6d",
    "parallel/train.fr": "28eced1c10cdfd2fa9c5d29691c4a444",
    "three-way/mono.de": "c6b9f8101461b9b007da02cdeb4a9342",
    "three-way/auxiliary.en": "24ee082372d435dbeaf2dd86ebfb8888",
    "three-way/auxiliary.de": "0853809dcd2731de48e8d88026267134",
}


def compute_checksum(name, lines):
    lines = [
        " ".join(unicodedata.normalize("NFC", line).replace("\xad", "").split()) for line in lines
    ]
    lines = sorted(lines) if "mono" in name else lines
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()[:32]


def split_corpus(read_file):
    """Yields each output's name and lines. `read_file(task, name)` returns a raw file's lines."""
    images = list(range(IMAGE_COUNT))
    random.Random(0).shuffle(images)
    english_images, other_images = images[: IMAGE_COUNT // 2], images[IMAGE_COUNT // 2 :]
    descriptions = {
        language: [read_file(2, f"train.{n}.{language}") for n in range(1, 6)]
        for language in ("en", "de")
    }
    sentences = {language: read_file(1, f"train.{language}") for language in ("en", "de", "fr")}
    sources = {
        "en": (english_images, descriptions["en"]),
        "de": (other_images, [*descriptions["de"], sentences["de"]]),
        "fr": (other_images, [sentences["fr"]]),
    }
    for language, (image_indices, files) in sources.items():
        lines = [file[image] for file in files for image in image_indices]
        random.Random(0).shuffle(lines)
        yield f"mono.{language}", lines
        yield f"valid.{language}", read_file(1, f"val.{language}")
        yield f"test.{language}", read_file(1, f"test_2016_flickr.{language}")
        yield f"parallel/train.{language}", sentences[language]
    yield (
        "three-way/mono.de",
        [file[image] for image in other_images for file in descriptions["de"]],
    )
    for language in ("en", "de"):
        yield (
            f"three-way/auxiliary.{language}",
            [sentences[language][n] for n in sorted(english_images)],
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="a new directory")
    parser.add_argument("--clone", type=Path, help="read a clone of multi30k/dataset instead")
    args = parser.parse_args()
    source = args.clone.resolve().as_uri() if args.clone else BASE_URL

    def read_file(task, name):
        with urlopen(f"{source}/data/task{task}/raw/{name}.gz", timeout=60) as response:
            return list(decode_lines(gzip.GzipFile(fileobj=response), name))

    with atomic_directory(args.out) as directory:
        for name, lines in split_corpus(read_file):
            if compute_checksum(name, lines) != CHECKSUMS[name]:
                raise InputError(f"{name} from {source} does not match its checksum")
            text = "".join(f"{line}\n" for line in lines)
            (directory / name).parent.mkdir(exist_ok=True)
            (directory / f"{name}.xz").write_bytes(lzma.compress(text.encode()))


if __name__ == "__main__":
    try:
        main()
    except (InputError, OSError) as error:
        sys.exit(f"error: {error}")
