"""Bilingual dictionaries: read from a file, or extracted from parallel text."""

from collections import Counter
from collections.abc import Container
from itertools import product
from pathlib import Path

from fairseq_umt.text.term_pairs import read_term_pairs
from fairseq_umt.text.words import TokenizedText, normalize_form

_MIN_DICE = 0.5


def read_word_pairs(path: Path, lowercase: bool = True) -> list[tuple[str, str]]:
    """Reads the word list `path`; see `read_term_pairs` for its formats."""
    pairs = read_term_pairs(path)
    return [(source.lower(), target.lower()) for source, target in pairs] if lowercase else pairs


def orient_dictionary(
    pairs: list[tuple[str, str]], source: Container[str], target: Container[str]
) -> list[tuple[str, str]]:
    """Returns `pairs` in the column order that best fits the `source` and `target` vocabularies."""
    flipped = [(right, left) for left, right in pairs]
    return max(
        pairs,
        flipped,
        key=lambda candidate: sum((a in source) + (b in target) for a, b in candidate),
    )


def extract_word_pairs(source: TokenizedText, target: TokenizedText) -> list[tuple[str, str]]:
    """Returns one-to-one word pairs of line-aligned texts, greedily by Dice coefficient."""
    sides = [
        [set(map(normalize_form, forms)) for forms in text.sentences] for text in (source, target)
    ]
    left, right = (Counter(word for words in side for word in words) for side in sides)
    pair_counts = Counter(pair for words in zip(*sides, strict=True) for pair in product(*words))
    dice = {
        (a, b): 2 * count / (left[a] + right[b])
        for (a, b), count in pair_counts.items()
        if count > 1
    }
    pairs: dict[str, str] = {}
    used_targets = set()
    for _, a, b in sorted((-score, a, b) for (a, b), score in dice.items() if score >= _MIN_DICE):
        if a not in pairs and b not in used_targets:
            pairs[a] = b
            used_targets.add(b)
    return list(pairs.items())
