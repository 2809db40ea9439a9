"""Reads the corpora to mine, and writes the scored pairs."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, TextIO

from fairseq_umt.storage.atomic import atomic_write
from fairseq_umt.text.corpus_reader import CorpusFile, read_entries, to_corpus_file
from fairseq_umt.text.readers import normalize_text


class ScoredPair(NamedTuple):
    """A sentence pair, as line indices into the source and target corpora."""

    score: float
    source: int
    target: int


@dataclass(frozen=True)
class MiningCorpus:
    """The sentences of one language, with their BUCC ids if the file has them."""

    path: Path
    sentences: list[str]  # one for each line; normalized, so without tabs and line breaks
    ids: list[str] | None
    raw_sentences: list[str]  # as given: the input of an imported encoder's tokenizer
    file: CorpusFile | None = None  # how `path` was read

    @classmethod
    def from_lines(
        cls, path: Path, lines: Sequence[str], ids: list[str] | None = None
    ) -> "MiningCorpus":
        """Builds a corpus from unnormalized sentences. `path` names it in messages."""
        sentences = []
        for line in lines:
            normalized = normalize_text(line)
            sentences.append(line if normalized == line else normalized)  # shares the memory
        return cls(path, sentences, ids, list(lines))

    @classmethod
    def read(cls, file: CorpusFile | Path, split_paragraphs: bool = False) -> "MiningCorpus":
        """Reads a sentence for each row of `file`, or several with `split_paragraphs`."""
        file = to_corpus_file(file)
        ids, lines = [], []
        for id_, text in read_entries(file, split_paragraphs):
            lines.append(text)
            if id_ is not None:
                ids.append(id_)
        return replace(cls.from_lines(file.path, lines, ids or None), file=file)

    @property
    def line_count(self) -> int:
        """The number of lines, excluding trailing blank lines."""
        return next(
            (row + 1 for row in reversed(range(len(self.sentences))) if self.sentences[row]), 0
        )

    def index_unique_sentences(self) -> dict[str, int]:
        """Maps each distinct non-blank sentence to the index of its first line."""
        rows: dict[str, int] = {}
        for row, sentence in enumerate(self.sentences):
            if sentence:
                rows.setdefault(sentence, row)
        return rows


def write_pairs(
    pairs: Iterable[ScoredPair],
    corpora: Sequence[MiningCorpus],
    ids: bool = False,
    table: Path | None = None,
    aligned: Sequence[Path] = (),
) -> int:
    """Writes `pairs` atomically and returns their count.

    `table` gets the score, source and target as TSV, with BUCC ids for sentences if `ids` is set.
    The two `aligned` files get the source and the target sentences.
    """
    sources, targets = (
        corpus.ids if ids and corpus.ids else corpus.sentences for corpus in corpora
    )
    pair_count = 0
    with ExitStack() as stack:
        # Every file is closed before any is renamed, so that a write error replaces no output.
        temp_paths = {
            path: stack.enter_context(atomic_write(path)) for path in (table, *aligned) if path
        }
        files: dict[Path, TextIO] = {
            path: stack.enter_context(open(temp_path, "w", encoding="utf-8", newline="\n"))
            for path, temp_path in temp_paths.items()
        }
        for score, source, target in pairs:
            pair_count += 1
            if table:
                files[table].write(f"{score:.8f}\t{sources[source]}\t{targets[target]}\n")
            for path, corpus, row in zip(aligned, corpora, (source, target), strict=False):
                files[path].write(f"{corpus.sentences[row]}\n")
    return pair_count
