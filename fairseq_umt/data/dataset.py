"""A prepared data directory: its manifest, vocabularies and corpora."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import permutations
from pathlib import Path
from typing import Any

import numpy as np

from fairseq_umt.data.corpus import Corpus
from fairseq_umt.data.fairseq_binaries import (
    FairseqBinaryFile,
    find_fairseq_binaries,
    load_fairseq_vocabulary,
)
from fairseq_umt.data.vocabulary import DICTIONARY_FILE, Vocabulary
from fairseq_umt.errors import InputError, check_format_version, wrap_load_errors
from fairseq_umt.storage.atomic import atomic_write

FORMAT_VERSION = 2
MANIFEST_FILE = "data.json"
COUNTS_FILE = "counts.npy"
_SOURCE_DIRECTORY = "source"

Direction = tuple[str, str]


@dataclass(frozen=True)
class CorpusKey:
    """Identifies a monolingual or parallel corpus.

    `split` is `train`, `heldout`, `valid`, `test`, `mined` or `synthetic`. A synthetic corpus lists
    its machine-translated language first; other pairs are sorted and serve both directions.
    """

    split: str
    languages: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.split}.{'-'.join(self.languages)}"

    @property
    def directions(self) -> list[Direction]:
        """The (source, target) directions that this corpus trains."""
        directions = list(permutations(self.languages, 2))
        return directions[:1] if self.split == "synthetic" else directions

    def get_path_prefix(self, directory: Path, language: str) -> Path:
        """Returns the path of the `language` side in `directory`, without `.bin` or `.idx`."""
        return directory / (str(self) if len(self.languages) == 1 else f"{self}.{language}")


def get_language_id(
    languages: Sequence[str], name: str, owner: object, parameter: str | None = None
) -> int:
    """Returns the index of `name`. The error names `owner`, and the `parameter` that gave it."""
    if name not in languages:
        suffix = f" (the choices for {parameter})" if parameter else ""
        raise InputError(
            f"{owner}: has no language '{name}'; it has {', '.join(languages)}{suffix}"
        )
    return languages.index(name)


@dataclass(frozen=True)
class UnidirectionalConfig:
    """The settings of a dataset for one direction, whose source has a separate vocabulary."""

    direction: Direction
    source_vocabulary: Vocabulary
    new_language: str | None = None  # the side whose vocabulary is not a parent's


@dataclass
class PreparedDataset:
    """A directory written by `fairseq-umt prepare` or by `fairseq-preprocess`."""

    path: Path
    vocabulary: Vocabulary
    languages: list[str]
    unsegmented_languages: list[str]  # written without spaces, so each subword counts as a word
    corpus_keys: list[CorpusKey]
    unidirectional: UnidirectionalConfig | None = None
    # The path prefixes of fairseq-preprocess's files, by corpus and language.
    fairseq_files: dict[tuple[CorpusKey, str], Path] = field(default_factory=dict)

    @classmethod
    def open(cls, path: Path) -> "PreparedDataset":
        """Loads the manifest and the vocabularies of the data directory `path`."""
        if (path / MANIFEST_FILE).exists():
            with wrap_load_errors(path / MANIFEST_FILE):
                return cls._from_manifest(path, json.loads((path / MANIFEST_FILE).read_bytes()))
        if files := find_fairseq_binaries(path):
            return cls._from_fairseq_binaries(path, files)
        raise InputError(
            f"{path}: not a data directory (it has no {MANIFEST_FILE}); "
            "create one with `fairseq-umt prepare`"
        )

    @classmethod
    def _from_manifest(cls, path: Path, manifest: dict[str, Any]) -> "PreparedDataset":
        check_format_version(path, "data", manifest["format"], FORMAT_VERSION)
        vocabulary = _load_vocabulary(path, manifest["fingerprint"])
        keys = [CorpusKey(key["split"], tuple(key["languages"])) for key in manifest["parts"]]
        unidirectional = None
        if stored := manifest.get("one_way"):
            source = _load_vocabulary(path / _SOURCE_DIRECTORY, stored["fingerprint"])
            unidirectional = UnidirectionalConfig(
                tuple(stored["direction"]), source, stored["new_language"]
            )
        return cls(
            path, vocabulary, manifest["languages"], manifest["unspaced"], keys, unidirectional
        )

    @classmethod
    def _from_fairseq_binaries(
        cls, path: Path, files: Sequence[FairseqBinaryFile]
    ) -> "PreparedDataset":
        prefixes = {
            (CorpusKey(file.split, tuple(sorted(file.languages))), file.language): file.prefix
            for file in files
        }
        languages = sorted({file.language for file in files})
        vocabularies = {language: load_fairseq_vocabulary(path, language) for language in languages}
        keys = [
            key
            for key, _ in prefixes
            if all((key, language) in prefixes for language in key.languages)
        ]
        vocabulary, unidirectional = vocabularies[languages[0]], None
        if any(candidate != vocabulary for candidate in vocabularies.values()):
            directions = {file.languages for file in files if len(file.languages) == 2}
            if len(directions) != 1 or len(languages) != 2:
                raise InputError(
                    f"{path}: its languages have different dictionaries; give fairseq-preprocess "
                    "--joined-dictionary, or one --srcdict for all"
                )
            ((source, target),) = directions
            vocabulary = vocabularies[target]
            unidirectional = UnidirectionalConfig((source, target), vocabularies[source])
        return cls(
            path, vocabulary, languages, [], [*dict.fromkeys(keys)], unidirectional, prefixes
        )

    def require_writable(self) -> None:
        """Raises `InputError` if the directory was written by `fairseq-preprocess`."""
        if self.fairseq_files:
            raise InputError(
                f"{self.path}: is from fairseq-preprocess, and so is only read; to add text, "
                f"create a directory with `fairseq-umt prepare --model {self.path} --mono ...`"
            )

    def save_manifest(self) -> None:
        """Writes `data.json` atomically."""
        manifest = {
            "format": FORMAT_VERSION,
            "fingerprint": self.vocabulary.fingerprint,
            "languages": self.languages,
            "unspaced": self.unsegmented_languages,
            "parts": [{"split": key.split, "languages": key.languages} for key in self.corpus_keys],
        }
        if self.unidirectional:
            manifest["one_way"] = {
                "direction": self.unidirectional.direction,
                "fingerprint": self.unidirectional.source_vocabulary.fingerprint,
                "new_language": self.unidirectional.new_language,
            }
        with atomic_write(self.path / MANIFEST_FILE) as file:
            file.write_text(json.dumps(manifest, indent=1))

    def save_vocabularies(self, counts: np.ndarray) -> None:
        """Writes the vocabularies and the token `counts` `[num_languages, max_vocab_size]`."""
        np.save(self.path / COUNTS_FILE, counts)
        if self.unidirectional:
            source, target = (
                counts[self.languages.index(side)] for side in self.unidirectional.direction
            )
            self.unidirectional.source_vocabulary.save(self.path / _SOURCE_DIRECTORY, source)
        self.vocabulary.save(self.path, target if self.unidirectional else counts.sum(axis=0))

    @property
    def source_vocabulary(self) -> Vocabulary:
        """The encoder's vocabulary, which is the joint one unless the dataset is unidirectional."""
        return self.unidirectional.source_vocabulary if self.unidirectional else self.vocabulary

    def get_vocabulary(self, language: str) -> Vocabulary:
        """Returns the vocabulary that encodes `language`."""
        is_source = self.unidirectional and language == self.unidirectional.direction[0]
        return self.source_vocabulary if is_source else self.vocabulary

    def require_joint_vocabulary(self) -> None:
        """Raises `InputError` if the source and the target have separate vocabularies."""
        if self.unidirectional:
            raise InputError(
                f"{self.path}: has a vocabulary for each side, which only --task aligned_transfer "
                "supports; prepare the text with a joint vocabulary for other tasks"
            )

    def find_corpora(
        self, split: str, side_count: int, languages: Iterable[str] | None = None
    ) -> list[CorpusKey]:
        """Returns the corpora of `split` that have `side_count` sides, all in `languages`."""
        allowed = set(self.languages if languages is None else languages)
        return [
            key
            for key in self.corpus_keys
            if key.split == split
            and len(key.languages) == side_count
            and allowed >= {*key.languages}
        ]

    def open_corpus(self, key: CorpusKey, language: str | None = None) -> Corpus:
        """Opens the `language` side of a corpus; by default its first side."""
        language = language or key.languages[0]
        return Corpus.open(
            self.fairseq_files.get((key, language)) or key.get_path_prefix(self.path, language)
        )

    def save_references(self, key: CorpusKey, rows: Sequence[tuple[str, ...]]) -> None:
        """Stores a corpus's unnormalized text, which scores are computed against."""
        for language, lines in zip(key.languages, zip(*rows, strict=True), strict=True):
            Path(f"{key.get_path_prefix(self.path, language)}.json").write_text(json.dumps(lines))

    def read_references(self, key: CorpusKey, language: str) -> list[str]:
        """Returns the `language` side of a corpus: the stored text, or else its decoded tokens."""
        corpus = self.open_corpus(key, language)
        path = Path(f"{key.get_path_prefix(self.path, language)}.json")
        if not path.exists():
            sentences = corpus.iter_sentences(np.arange(len(corpus)))
            return [*map(self.get_vocabulary(language).decode, sentences)]
        with wrap_load_errors(path):
            lines = [*map(str, json.loads(path.read_bytes()))]
        if len(lines) != len(corpus):
            raise InputError(f"{path}: must have {len(corpus)} lines, got {len(lines)}")
        return lines

    @cached_property
    def _counts(self) -> np.ndarray:
        if not self.fairseq_files:
            with wrap_load_errors(self.path / COUNTS_FILE):
                return np.load(self.path / COUNTS_FILE).reshape(len(self.languages), -1)
        vocab_size = max(len(self.vocabulary), len(self.source_vocabulary))
        counts = np.zeros((len(self.languages), vocab_size), np.int64)
        for (key, language), prefix in self.fairseq_files.items():
            corpus_counts = Corpus.open(prefix).count_tokens()
            if len(corpus_counts) > len(self.get_vocabulary(language)):
                raise InputError(
                    f"{prefix}.bin: was made with a larger dictionary; token id "
                    f"{len(corpus_counts) - 1} exceeds the dictionary of {language}"
                )
            if key.split == "train":
                counts[self.languages.index(language), : len(corpus_counts)] += corpus_counts
        return counts

    def get_token_counts(self, languages: Sequence[str]) -> np.ndarray:
        """Returns the token counts of the `train` split, `[len(languages), vocab_size]`."""
        return self._counts[
            [get_language_id(self.languages, name, self.path) for name in languages]
        ]

    def get_word_start_mask(self, languages: Sequence[str]) -> np.ndarray:
        """Returns a bool mask `[len(languages), vocab_size]` of the tokens that start a word."""
        return np.stack(
            [
                self.get_vocabulary(name).word_start_mask | (name in self.unsegmented_languages)
                for name in languages
            ]
        )


def _load_vocabulary(directory: Path, fingerprint: str) -> Vocabulary:
    vocabulary = Vocabulary.load(directory)
    if vocabulary.fingerprint != fingerprint:
        raise InputError(
            f"{directory / DICTIONARY_FILE}: is not the vocabulary that these binaries were made "
            "with; run `fairseq-umt prepare` again"
        )
    return vocabulary
