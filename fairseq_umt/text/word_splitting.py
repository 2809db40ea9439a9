"""Splits lines into surface forms: words as written, each with any preceding space."""

import io
import math
import tempfile
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import accumulate, pairwise
from pathlib import Path

import regex
import sentencepiece

from fairseq_umt.text.readers import NO_BREAK_SPACES, replace_no_break_spaces

WordSplitter = Callable[[str], list[str]]

LETTER = regex.compile(r"[\p{L}\p{M}\p{N}\u200c\u200d]")
_FORM = regex.compile(rf"[ {NO_BREAK_SPACES}]?(?:{LETTER.pattern}+|\S)")
_SAMPLED_LINES, _SAMPLED_CHARACTERS = 30_000, 1_000_000
_CANDIDATES_PER_SUBWORD = 30
_MAX_ALPHABET_ENTROPY = 6  # in bits; above it, characters are syllables or words


def split_at_spaces(line: str) -> list[str]:
    """Splits `line` into words and single punctuation marks."""
    return _FORM.findall(f" {line}")


class SubwordSplitter:
    """Splits lines with the serialized SentencePiece `model`."""

    def __init__(self, model: bytes) -> None:
        self.model = model
        self._processor = sentencepiece.SentencePieceProcessor(model_proto=model)

    def __call__(self, line: str) -> list[str]:
        """Segments the lowercased line, and splits `line` at the same offsets."""
        lowered = replace_no_break_spaces(line.lower())
        line = line if len(lowered) == len(line) else lowered
        ends = accumulate(map(len, self._processor.encode(lowered, out_type=str)), initial=0)
        return [line[start:end] for start, end in pairwise(ends)]


def select_word_splitters(
    texts: Mapping[str, Sequence[str]], unsegmented: Collection[str]
) -> dict[str, WordSplitter]:
    """Returns a splitter for each language. Subwords replace the words of `unsegmented` ones.

    In a script like Chinese, subwords of up to two characters approximate words. In an alphabet,
    subwords cross word boundaries; all languages are then split regardless of spaces, because the
    mapping needs comparable units.
    """
    samples = {
        language: [replace_no_break_spaces(line.lower()) for line in lines[:_SAMPLED_LINES]]
        for language, lines in texts.items()
    }
    alphabetic = {
        language
        for language, lines in samples.items()
        if _compute_character_entropy(lines) <= _MAX_ALPHABET_ENTROPY
    }

    def select_splitter(language: str) -> WordSplitter:
        if language in unsegmented and language not in alphabetic:
            return _train_subword_splitter(samples[language], vocab_size=3000, max_length=2)
        if alphabetic.intersection(unsegmented):
            return _train_subword_splitter(samples[language], vocab_size=1000, max_length=7)
        return split_at_spaces

    return {language: select_splitter(language) for language in texts}


def _compute_character_entropy(lines: Sequence[str]) -> float:
    counts = Counter("".join(lines))
    total = counts.total()
    return sum(count / total * math.log2(total / count) for count in counts.values())


def _list_frequent_substrings(lines: Sequence[str], count: int, max_length: int) -> bytes:
    text = "\n".join(lines).replace(" ", "▁")[:_SAMPLED_CHARACTERS]
    counts = Counter(
        text[start : start + length]
        for length in range(2, max_length + 1)
        for start in range(len(text) - length + 1)
    )
    rows = (
        f"{substring}\t{frequency}\n"
        for substring, frequency in counts.most_common(count)
        if "\n" not in substring
    )
    return "".join(rows).encode()


def _train_subword_splitter(lines: Sequence[str], vocab_size: int, max_length: int) -> WordSplitter:
    model = io.BytesIO()
    with tempfile.TemporaryDirectory() as temp_directory:
        # SentencePiece's default candidates can omit frequent words at such a small max_length.
        candidates = Path(temp_directory, "candidates.tsv")
        candidates.write_bytes(
            _list_frequent_substrings(lines, _CANDIDATES_PER_SUBWORD * vocab_size, max_length)
        )
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(lines),
            model_writer=model,
            seed_sentencepieces_file=str(candidates),
            vocab_size=vocab_size + len(set().union(*lines)),
            hard_vocab_limit=False,
            character_coverage=1.0,
            max_sentencepiece_length=max_length,
            split_by_whitespace=False,
            add_dummy_prefix=False,
            normalization_rule_name="identity",
            minloglevel=2,
        )
    return SubwordSplitter(model.getvalue())
