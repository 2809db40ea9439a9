"""Checks `--dictionary` against the training text, and stores it as a model's default glossary."""

import logging
import shutil
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import chain, islice
from pathlib import Path

from fairseq_umt.data.prepare import RawText
from fairseq_umt.embeddings.word.dictionary import read_word_pairs
from fairseq_umt.errors import InputError
from fairseq_umt.pipelines.runner import StageRunner, find_glossaries
from fairseq_umt.storage.atomic import atomic_write
from fairseq_umt.text.glossary import write_glossary
from fairseq_umt.text.scripts import WORD_UNIT, fold_case

logger = logging.getLogger(__name__)

_MAX_LINE_COUNT = 1_000_000  # of each language
_MIN_MATCHED_FRACTION = 0.1  # of the pairs that occur on the better-covered side
_MAX_SHORT_LIST_SIZE = 20  # a list of so few pairs may well consist of new terms for known words


def store_dictionary(path: Path, texts: Sequence[RawText], runner: StageRunner) -> None:
    """Writes the pairs in `path` as a glossary for each direction, in the runner's directory.

    `texts` has monolingual training text in two languages. Existing glossaries are kept. Raises
    `InputError` if the pairs are in other languages, unless the pipeline is being resumed.
    """
    monolingual = [text for text in texts if text.split == "train" and len(text.files) == 1]
    source, target = sorted({language for text in monolingual for language in text.files})
    if len(find_glossaries(runner.directory)) == 2:
        return
    counts = {
        language: _count_words(text for text in monolingual if language in text.files)
        for language in (source, target)
    }

    @cache
    def get_count(term: str, language: str) -> int:
        """Returns the count of the rarest word of `term`."""
        words = WORD_UNIT.findall(fold_case(term))
        return min((counts[language][word] for word in words), default=0)

    def find_occurrences(pairs: Sequence[tuple[str, str]]) -> list[tuple[bool, bool]]:
        return [(get_count(a, source) > 0, get_count(b, target) > 0) for a, b in pairs]

    pairs = [*dict.fromkeys(read_word_pairs(path, lowercase=False))]
    flipped_pairs = [(right, left) for left, right in pairs]
    pairs = max(pairs, flipped_pairs, key=lambda pairs: sum(map(sum, find_occurrences(pairs))))
    matched_count = sum(map(all, find_occurrences(pairs)))
    summary = f"{matched_count:,} of {len(pairs):,} pairs matched the {source} and {target} text"

    # A name occurs in both texts whatever the dictionary's languages, so it is no evidence.
    occurrences = find_occurrences([(a, b) for a, b in pairs if a.lower() != b.lower()] or pairs)
    covered_count = max(map(sum, zip(*occurrences, strict=True)))
    if sum(map(all, occurrences)) >= _MIN_MATCHED_FRACTION * max(covered_count, 1):
        logger.info("%s: %s", path, summary)
    elif len(pairs) <= _MAX_SHORT_LIST_SIZE and 2 * covered_count > len(occurrences):
        logger.warning("warning: %s: only %s; check the dictionary's languages", path, summary)
    else:
        message = (
            f"{path}: only {summary}, so the dictionary seems to be in other languages; "
            "to force terms that the text lacks, use `translate --glossary`"
        )
        if not runner.has_finished_stages:
            raise InputError(message)
        logger.warning("warning: %s", message)
        return
    # Of a term's translations, the glossary falls back on the first: the most frequent one.
    pairs.sort(key=lambda pair: -get_count(pair[1], target))
    write_glossary(runner.directory, source, target, pairs)
    pairs.sort(key=lambda pair: -get_count(pair[0], source))
    write_glossary(runner.directory, target, source, (pair[::-1] for pair in pairs))


def _count_words(texts: Iterable[RawText]) -> Counter[str]:
    rows = islice(chain.from_iterable(text.read_rows() for text in texts), _MAX_LINE_COUNT)
    counts: Counter[str] = Counter()
    for token, count in Counter(chain.from_iterable(line.split() for (line,) in rows)).items():
        for word in WORD_UNIT.findall(fold_case(token)):
            counts[word] += count
    return counts


def copy_glossaries(run_directory: Path, engine_directory: Path) -> None:
    """Gives one engine's directory those of the run's glossaries that it lacks."""
    for path in find_glossaries(run_directory):
        if not (engine_directory / path.name).exists():
            with atomic_write(engine_directory / path.name) as temp_path:
                shutil.copyfile(path, temp_path)
