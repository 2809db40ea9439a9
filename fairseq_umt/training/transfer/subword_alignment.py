"""Counts how often each child subword and each parent subword occur in aligned words."""

import logging
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from itertools import product
from pathlib import Path

from filelock import FileLock

from fairseq_umt.data.dataset import PreparedDataset
from fairseq_umt.data.prepare import format_line_counts
from fairseq_umt.data.symbols import UNK
from fairseq_umt.data.vocabulary import Vocabulary
from fairseq_umt.errors import InputError
from fairseq_umt.storage.atomic import atomic_write
from fairseq_umt.text.alignment import align_words
from fairseq_umt.text.readers import read_lines
from fairseq_umt.text.tables import iter_line_splits
from fairseq_umt.text.word_splitting import LETTER
from fairseq_umt.training.word_tokens import WordTokens, iter_word_tokens

logger = logging.getLogger(__name__)

LINKS_FILE = "links.tsv"
_HEADER = "child\tparent\tcount"


# Maps a child token to (parent token, count) entries, most frequent first.
SubwordAlignments = dict[int, list[tuple[int, int]]]


def count_subword_alignments(
    word_pairs: Mapping[tuple[WordTokens, WordTokens], int],
) -> SubwordAlignments:
    """Aligns every token of each child word with every token of its parent word.

    `word_pairs` maps (child word, parent word) to the number of times that they are aligned.
    """
    counts = Counter[tuple[int, int]]()
    for words, count in word_pairs.items():
        for token_pair in product(*words):
            counts[token_pair] += count
    return _rank_by_count(counts)


def _rank_by_count(counts: Mapping[tuple[int, int], int]) -> SubwordAlignments:
    alignments: SubwordAlignments = {}
    for (child, parent), count in sorted(counts.items(), key=lambda link: (-link[1], link[0])):
        if min(child, parent) > UNK:
            alignments.setdefault(child, []).append((parent, count))
    return alignments


def load_or_align_subwords(
    data: PreparedDataset, new_language: str | None = None
) -> SubwordAlignments:
    """Reads the alignments of `data`, and first computes and stores them if they are missing.

    They are stored because eflomal is not deterministic. `new_language` is the child's side.
    """
    languages = _get_languages(data, new_language)
    vocabularies = [*map(data.get_vocabulary, languages)]
    path = data.path / LINKS_FILE
    if not path.exists():
        with FileLock(data.path / f".{LINKS_FILE}.lock"):  # several ranks may get here
            if not path.exists():
                _write_alignments(path, _align_subwords(data, languages), *vocabularies)
    return _read_alignments(path, *vocabularies)


def _get_languages(data: PreparedDataset, new_language: str | None) -> tuple[str, str]:
    """Returns the child's new language, and the one that it shares with its parent."""
    new_language = new_language or (
        data.unidirectional.new_language if data.unidirectional else None
    )
    if not (new_language and data.find_corpora("train", 2)):
        raise InputError(
            f"{data.path}: has no parallel corpus that was prepared for a parent; run "
            "`fairseq-umt prepare --parallel LANG=FILE,LANG=FILE --parent MODEL`"
        )
    return new_language, next(language for language in data.languages if language != new_language)


def _align_subwords(data: PreparedDataset, languages: tuple[str, str]) -> SubwordAlignments:
    logger.info("aligning %s with %s", *languages)
    corpus_key = data.find_corpora("train", 2)[0]
    sides = [
        [*iter_word_tokens(data, data.open_corpus(corpus_key, language), language)]
        for language in languages
    ]
    surface_forms = [
        {word: decode_word(data.get_vocabulary(language), word) for word in set().union(*side)}
        for language, side in zip(languages, sides, strict=True)
    ]
    child_sentences, parent_sentences = (
        [[forms[word].lower() for word in words] for words in side]
        for forms, side in zip(surface_forms, sides, strict=True)
    )
    word_alignments, status_counts = align_words(
        list(zip(child_sentences, parent_sentences, strict=True))
    )
    logger.info("pairs: %s", format_line_counts(status_counts))
    pairs = Counter(
        (child[i], parent[j])
        for child, parent, word_links in zip(*sides, word_alignments, strict=True)
        for i, j in word_links
    )
    # Punctuation attracts unaligned words, so links between it and words are dropped.
    return count_subword_alignments(
        {
            (child_word, parent_word): count
            for (child_word, parent_word), count in pairs.items()
            if bool(LETTER.search(surface_forms[0][child_word]))
            == bool(LETTER.search(surface_forms[1][parent_word]))
        }
    )


def decode_word(vocabulary: Vocabulary, word: WordTokens) -> str:
    """Returns the surface form of `word`."""
    return vocabulary.tokenizer.decode(list(word)).strip()


def _write_alignments(
    path: Path, alignments: SubwordAlignments, child: Vocabulary, parent: Vocabulary
) -> None:
    rows = (
        f"{child.subwords[child_token]}\t{parent.subwords[parent_token]}\t{count}\n"
        for child_token, ranked in alignments.items()
        for parent_token, count in ranked
    )
    with atomic_write(path) as file:
        file.write_bytes("".join([f"{_HEADER}\n", *rows]).encode())


def _read_alignments(path: Path, child: Vocabulary, parent: Vocabulary) -> SubwordAlignments:
    counts = Counter[tuple[int, int]]()
    for line_number, line in enumerate(read_lines(path), 1):
        # Quotation marks may be part of a subword, so the literal cells are tried first.
        splits = [line.strip(" \t").split("\t"), *iter_line_splits(line)]
        if not all(splits) or _HEADER.split("\t") in splits:
            continue
        for cells in splits:
            with suppress(KeyError, ValueError):
                child_subword, parent_subword, count = cells
                if int(count) > 0:
                    counts[child.ids[child_subword], parent.ids[parent_subword]] += int(count)
                    break
        else:
            raise InputError(
                f"{path}: line {line_number} is not a child subword, a parent subword and a "
                "positive count, separated by tabs; correct it, or remove the file to realign"
            )
    if not counts:
        raise InputError(f"{path}: contains no alignments; remove it to realign")
    return _rank_by_count(counts)
