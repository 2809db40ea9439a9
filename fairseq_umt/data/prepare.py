"""Converts raw text into a prepared data directory."""

import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import batched, combinations
from pathlib import Path

import numpy as np

from fairseq_umt.data.cleaning import (
    FilteredText,
    check_line_counts,
    check_sides_differ,
    format_line_counts,
)
from fairseq_umt.data.corpus import CorpusWriter
from fairseq_umt.data.dataset import (
    CorpusKey,
    Direction,
    PreparedDataset,
    UnidirectionalConfig,
    get_language_id,
)
from fairseq_umt.data.vocabulary import Vocabulary
from fairseq_umt.data.vocabulary_learning import VocabularyConfig, is_unsegmented, sample_languages
from fairseq_umt.errors import InputError
from fairseq_umt.storage.atomic import atomic_directory
from fairseq_umt.text.corpus_reader import CorpusFile, read_aligned, to_corpus_file
from fairseq_umt.text.readers import normalize_text

_MAX_HELD_OUT_LINES = 500
_LINES_PER_CHUNK = 20_000

TextRow = tuple[str, ...]
LineCounts = dict[CorpusKey, Counter[str]]  # lines kept, and lines dropped for each reason


@dataclass(frozen=True)
class RawText:
    """A monolingual or parallel input corpus of `split`, with the file of each language."""

    split: str
    files: Mapping[str, CorpusFile | Path]

    def __str__(self) -> str:
        return " and ".join(dict.fromkeys(map(str, self.files.values())))

    @property
    def corpus_key(self) -> CorpusKey:
        """The corpus of the prepared dataset that this text is added to."""
        return CorpusKey(
            self.split, tuple(self.files if self.split == "synthetic" else sorted(self.files))
        )

    def read_rows(self, normalize: bool = True) -> Iterator[TextRow]:
        """Yields the rows, with the sides in the order of `corpus_key.languages`.

        A monolingual file of paragraphs gives a row for each sentence.
        """
        files = [to_corpus_file(self.files[name], name) for name in self.corpus_key.languages]
        return read_aligned(files, normalize, split_paragraphs=len(files) == 1)


@dataclass(frozen=True)
class UnidirectionalVocabularies:
    """The vocabulary of each side of `direction`, or the config to learn it with."""

    direction: Direction
    source: Vocabulary | VocabularyConfig
    target: Vocabulary | VocabularyConfig


def prepare_dataset(
    texts: Sequence[RawText],
    output_directory: Path,
    max_length: int,
    vocabulary: Vocabulary | VocabularyConfig | UnidirectionalVocabularies = VocabularyConfig(),  # noqa: B008
) -> tuple[PreparedDataset, LineCounts]:
    """Writes `texts` to `output_directory`, and returns the dataset and its line counts.

    Training lines of more than `max_length` tokens are dropped. `vocabulary` is used as it is, or
    learned from the training text if it is a config.
    """
    texts_by_key: dict[CorpusKey, list[RawText]] = {}
    for text in texts:
        texts_by_key.setdefault(text.corpus_key, []).append(text)
    raw_references = {
        key: [row for text in group for row in _read_references(text)]
        for key, group in texts_by_key.items()
        if key.split in ("valid", "test")
    }
    references = {
        key: [tuple(map(normalize_text, row)) for row in pairs]
        for key, pairs in raw_references.items()
    }
    reference_lines = {line for pairs in references.values() for row in pairs for line in row}
    languages = sorted({language for key in texts_by_key for language in key.languages})

    with (
        atomic_directory(output_directory) as directory,
        tempfile.TemporaryDirectory(dir=directory.parent) as temp_directory,
    ):
        training = {
            key: FilteredText(
                [(str(text), text.read_rows()) for text in group],
                reference_lines,
                max_length,
                Path(temp_directory),
            )
            for key, group in texts_by_key.items()
            if key not in references
        }
        _check_languages_differ(training)
        samples = sample_languages(training) if training else {}
        text_bytes = sum(filtered.byte_count for filtered in training.values())

        def resolve_vocabulary(
            choice: Vocabulary | VocabularyConfig, names: Sequence[str]
        ) -> Vocabulary:
            if isinstance(choice, Vocabulary):
                return choice
            if not training:
                raise InputError(
                    "no text to learn a vocabulary from; give --mono, --parallel or --model"
                )
            for text in texts:
                for language, path in text.files.items():
                    get_language_id(list(samples), language, f"{path}: the training text")
            return choice.learn({name: samples[name] for name in names}, text_bytes)

        unidirectional = None
        if isinstance(vocabulary, UnidirectionalVocabularies):
            direction, choices = vocabulary.direction, (vocabulary.source, vocabulary.target)
            for language in languages:
                get_language_id(direction, language, "a model for one direction")
            languages = sorted(direction)
            new_languages = [
                language
                for language, choice in zip(direction, choices, strict=True)
                if not isinstance(choice, Vocabulary)
            ]
            unidirectional = UnidirectionalConfig(
                direction, resolve_vocabulary(choices[0], direction[:1]), *new_languages
            )
            vocabulary = resolve_vocabulary(choices[1], direction[1:])
        unsegmented = [language for language, lines in samples.items() if is_unsegmented(lines)]
        data = PreparedDataset(
            directory,
            resolve_vocabulary(vocabulary, languages),
            languages,
            unsegmented,
            [],
            unidirectional,
        )

        report: LineCounts = {}
        vocab_size = max(len(data.vocabulary), len(data.source_vocabulary))
        counts = np.zeros((len(languages), vocab_size), np.int64)
        for key, filtered in training.items():
            writers, report[key] = _binarize_training_text(data, key, filtered, max_length)
            if key.split == "train":
                for language, writer in zip(key.languages, writers, strict=True):
                    counts[languages.index(language), : len(writer.counts)] += writer.counts
        for key, pairs in references.items():
            _, report[key] = binarize_corpus(data, key, pairs, max_length=None)
            data.save_references(key, raw_references[key])
        data.save_vocabularies(counts)
        data.save_manifest()
    return replace(data, path=output_directory), report


def binarize_corpus(
    data: PreparedDataset, key: CorpusKey, rows: Iterable[TextRow], max_length: int | None
) -> tuple[list[CorpusWriter], Counter[str]]:
    """Encodes normalized `rows` as the corpus `key` of `data`. The caller saves the manifest.

    Returns the writer of each side, and the counts of rows kept and rows over `max_length`.
    """
    writers, (lines,) = _binarize_files(data, key, [rows], max_length)
    return writers, lines


def _binarize_files(
    data: PreparedDataset,
    key: CorpusKey,
    files: Iterable[Iterable[TextRow]],
    max_length: int | None,
) -> tuple[list[CorpusWriter], list[Counter[str]]]:
    """Like `binarize_corpus`, with separate line counts for each of `files`."""
    vocabularies = [*map(data.get_vocabulary, key.languages)]
    writers = [
        CorpusWriter(key.get_path_prefix(data.path, language), len(vocabulary))
        for language, vocabulary in zip(key.languages, vocabularies, strict=True)
    ]
    line_counts = []
    for rows in files:
        lines: Counter[str] = Counter(kept=0)
        for chunk in batched(rows, _LINES_PER_CHUNK):
            sides = [
                vocabulary.encode_normalized([row[side] for row in chunk])
                for side, vocabulary in enumerate(vocabularies)
            ]
            encoded = zip(*sides, strict=True)
            kept = [row for row in encoded if not max_length or max(map(len, row)) <= max_length]
            lines.update({"kept": len(kept), "too long": len(chunk) - len(kept)})
            for side, writer in enumerate(writers):
                writer.add([row[side] for row in kept])
        line_counts.append(lines)
    for writer in writers:
        writer.finish()
    if len(writers[0]) and key not in data.corpus_keys:
        data.corpus_keys.append(key)
    return writers, line_counts


def _binarize_training_text(
    data: PreparedDataset, key: CorpusKey, text: FilteredText, max_length: int
) -> tuple[list[CorpusWriter], Counter[str]]:
    """Writes the corpus `key` and its held-out lines. Raises if most of an input is dropped."""
    held_out = _sample_held_out_rows(key, text)
    files = ((row for row in rows if row not in held_out) for rows in text.iter_files())
    writers, line_counts = _binarize_files(data, key, files, max_length)
    total: Counter[str] = Counter()
    for name, lines, dropped in zip(text.names, line_counts, text.dropped, strict=True):
        lines.update(dropped)
        check_line_counts(name, lines)
        total.update(lines)
    if not total["kept"]:
        raise InputError(f"{', '.join(text.names)}: no line is left ({format_line_counts(total)})")
    if held_out:
        _, lines = binarize_corpus(data, CorpusKey("heldout", key.languages), held_out, max_length)
        total.update({"held out": lines["kept"], "too long": lines["too long"]})
    return writers, total


def _read_references(text: RawText) -> list[TextRow]:
    rows = list(text.read_rows(normalize=False))
    pairs = [row for row in rows if len(row) == 2 and any(row)]
    check_sides_differ(str(text), sum(source == target for source, target in pairs), len(pairs))
    return rows


def _check_languages_differ(texts: Mapping[CorpusKey, FilteredText]) -> None:
    monolingual = [(key, text) for key, text in texts.items() if len(key.languages) == 1]
    for (first_key, first), (second_key, second) in combinations(monolingual, 2):
        if first.checksum == second.checksum:
            raise InputError(
                f"{', '.join(first.names + second.names)}: the texts of "
                f"{first_key.languages[0]} and {second_key.languages[0]} are identical; "
                "give each language its own file or column"
            )


def _sample_held_out_rows(key: CorpusKey, text: FilteredText) -> dict[TextRow, None]:
    """Returns monolingual rows for validation without references, as an ordered set."""
    if len(key.languages) > 1 or len(text) < 2:
        return {}
    count = min(max(len(text) // 30, 1), _MAX_HELD_OUT_LINES)
    return dict.fromkeys(text.sample(count, np.random.default_rng(0)))
