"""Tokenized text: surface forms, their lowercase words, and detokenization."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path

from fairseq_umt.text.casing import capitalize_sentence
from fairseq_umt.text.word_splitting import WordSplitter, split_at_spaces


@lru_cache(maxsize=1 << 18)
def normalize_form(form: str) -> str:
    """Returns the lowercase word of a surface form, with "▁" for inner spaces."""
    return "▁".join(form.lower().split()) or "▁"


def get_mapped_vectors_path(directory: Path, pair: Iterable[str], language: str) -> Path:
    """Returns the file of the vectors of `language` in the shared space of a language `pair`."""
    return directory / f"mapped.{'-'.join(sorted(pair))}.{language}.vec"


class TokenizedText:
    """Sentences as surface forms, with the count and the most frequent form of each word."""

    def __init__(self, lines: Iterable[str], split: WordSplitter = split_at_spaces) -> None:
        interned: dict[str, str] = {}  # one string for all occurrences of a form
        self.sentences = [
            [interned.setdefault(form, form) for form in split(line)] for line in lines
        ]
        initial_counts = Counter(form for forms in self.sentences for form in forms[:1])
        medial_counts = Counter(form for forms in self.sentences for form in forms[1:])
        self.counts: Counter[str] = Counter()
        self.most_frequent_form: dict[str, str] = {}
        # The first word of a sentence says little about its case.
        for form, count in [*medial_counts.most_common(), *initial_counts.most_common()]:
            self.counts[normalize_form(form)] += count
            self.most_frequent_form.setdefault(normalize_form(form), form)
        capitalized_count = sum(
            count for form, count in initial_counts.items() if form != form.lower()
        )
        self.capitalizes_sentences = capitalized_count > initial_counts.total() / 2

    def iter_lowercase_sentences(self) -> Iterator[list[str]]:
        """Yields each sentence as lowercase words."""
        return ([*map(normalize_form, forms)] for forms in self.sentences)


def detokenize(forms: Iterable[str], capitalize: bool, language: str = "") -> str:
    """Joins surface forms, which carry their leading spaces, into a sentence."""
    text = "".join(forms).strip()
    return capitalize_sentence(text, language) if capitalize else text
