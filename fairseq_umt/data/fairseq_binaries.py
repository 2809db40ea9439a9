"""Finds the corpora and vocabularies in a `fairseq-preprocess` directory by their file names."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from fairseq_umt.data.symbols import MASK_SUBWORD
from fairseq_umt.data.tokenizers import DictionaryTokenizer, RemappedSentencePieceTokenizer
from fairseq_umt.data.vocabulary import Vocabulary, read_dictionary
from fairseq_umt.errors import InputError

# train.de-en.de; or, if monolingual, train.de-None.de, train.de or de/train
_FILE_STEM = re.compile(r"(train|valid|test)(?:\.([^.]+-[^.]+))?(?:\.([^.]+))?")


class FairseqBinaryFile(NamedTuple):
    """One side of a corpus, stored as `prefix`.bin and `prefix`.idx."""

    split: str
    languages: tuple[str, ...]  # of the corpus, in the order of the file name
    language: str
    prefix: Path


def find_fairseq_binaries(directory: Path) -> list[FairseqBinaryFile]:
    """Returns the binarized files in `directory` and in its per-language subdirectories."""
    files = []
    by_language = (index for index in directory.glob("*/*.idx") if "." not in index.stem)
    for index in sorted([*directory.glob("*.idx"), *by_language]):
        if name := _FILE_STEM.fullmatch(index.stem):
            split, pair, language = name[1], name[2] or "", name[3] or index.parent.resolve().name
            languages: tuple[str, ...] = (language,)
            if pair.startswith(f"{language}-") and pair != f"{language}-None":
                languages = language, pair.removeprefix(f"{language}-")
            elif pair.endswith(f"-{language}"):
                languages = pair.removesuffix(f"-{language}"), language
            split = "heldout" if (split, len(languages)) == ("valid", 1) else split
            files.append(FairseqBinaryFile(split, languages, language, index.with_suffix("")))
    return files


def load_fairseq_vocabulary(directory: Path, language: str) -> Vocabulary:
    """Loads the dictionary of `language`, with the SentencePiece model in `directory` if any."""
    names = f"dict.{language}.txt", f"{language}/dict.txt", "dict.txt"
    dictionary = find_unique_file([directory], *names)
    if dictionary is None:
        raise InputError(f"{directory}: has binaries in {language}, but no {' or '.join(names)}")
    subwords = read_dictionary(dictionary)
    subwords = subwords[:-1] if subwords[-1:] == [MASK_SUBWORD] else subwords
    model = find_sentencepiece_model([directory], language)
    return Vocabulary(
        RemappedSentencePieceTokenizer.from_subwords(model.read_bytes(), subwords)
        if model
        else DictionaryTokenizer.from_subwords(subwords)
    )


def find_sentencepiece_model(directories: Sequence[Path], language: str) -> Path | None:
    """Returns the SentencePiece model of `language` in `directories`, or `None`."""
    return find_unique_file(directories, f"*.{language}.model", f"{language}.model", "*.model")


def find_unique_file(directories: Sequence[Path], *patterns: str) -> Path | None:
    """Returns the first file that is the only match of a glob pattern in its directory."""
    matches = ([*directory.glob(pattern)] for directory in directories for pattern in patterns)
    return next((paths[0] for paths in matches if len(paths) == 1), None)
