"""Training examples that clean corpora lack: short phrases, copied spans and case variants.

They are derived from a corpus of sentence pairs, real or synthetic, or of single sentences.
"""

import string
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from random import Random

import numpy as np

from fairseq_umt.data.corpus import Corpus
from fairseq_umt.data.dataset import Direction, PreparedDataset
from fairseq_umt.data.symbols import UNK
from fairseq_umt.data.translation import BatchArrays, ObjectiveDataset
from fairseq_umt.data.vocabulary import Vocabulary
from fairseq_umt.text.word_splitting import LETTER
from fairseq_umt.training.word_tokens import WordTokens, iter_word_tokens

_MAX_SENTENCE_TOKENS = 64
_MIN_EXAMPLES, _MAX_EXAMPLES = 1000, 48_000
_MAX_CHUNK_PAIRS = 4000  # words are aligned within a chunk, which bounds the memory
_MIN_DICE = 0.2
_MAX_PHRASE_LINKS = 4


@dataclass(frozen=True)
class _Sentence:
    words: list[WordTokens]
    vocabulary: Vocabulary

    def decode(self, start: int = 0, end: int | None = None) -> str:
        return self.vocabulary.decode(chain.from_iterable(self.words[start:end]))


def augment_datasets(
    datasets: Sequence[ObjectiveDataset],
    data: PreparedDataset,
    languages: Sequence[str],
    fraction: float,
    seed: int,
) -> list[ObjectiveDataset]:
    """Returns `datasets` with `fraction` of their rows replaced by derived examples.

    `languages` maps the datasets' language ids to the languages of `data`.
    """
    if not fraction:
        return list(datasets)
    augmentations: dict[Corpus, _Augmentation] = {}  # objectives may share a monolingual corpus
    for dataset in datasets:
        if dataset.target not in augmentations:
            source_language = dataset.source_languages[0]
            if dataset.source is None:
                source_language = dataset.target_language
            elif dataset.input_language is not None:
                source_language = dataset.input_language
            direction = languages[source_language], languages[dataset.target_language]
            augmentations[dataset.target] = _Augmentation(dataset, data, direction, fraction, seed)
    return [replace(dataset, augment=augmentations[dataset.target]) for dataset in datasets]


class _Augmentation:
    """Replaces `fraction` of a batch's rows with examples derived from `dataset` and `seed`."""

    def __init__(
        self,
        dataset: ObjectiveDataset,
        data: PreparedDataset,
        direction: Direction,
        fraction: float,
        seed: int,
    ) -> None:
        self._fraction = fraction
        random = Random(seed)
        eligible = np.flatnonzero(dataset.lengths <= _MAX_SENTENCE_TOKENS)
        # In a large corpus, each example is used about once per epoch.
        count = min(max(round(fraction * len(eligible)), _MIN_EXAMPLES), _MAX_EXAMPLES)
        indices = np.random.default_rng(seed).permutation(eligible)[:count]
        examples = []
        for chunk in np.array_split(indices, count // _MAX_CHUNK_PAIRS + 1):
            targets = _read_sentences(data, direction[1], dataset.target, chunk)
            if dataset.source is None:
                sources = targets
                links = [[(index, index) for index in range(len(t.words))] for t in targets]
            else:
                sources = _read_sentences(data, direction[0], dataset.source, chunk)
                links = align_by_dice(*([s.words for s in side] for side in (sources, targets)))
            for pair in zip(sources, targets, links, strict=True):
                examples.append(_derive_example(*pair, random))
        encoded = (
            data.get_vocabulary(language).encode(example[side] for example in examples)
            for side, language in enumerate(direction)
        )
        pairs = [(s, t) for s, t in zip(*encoded, strict=True) if s and t and min(s + t) > UNK]
        pairs.sort(key=lambda pair: max(map(len, pair)))
        self._corpora = {
            name: Corpus.from_sentences([pair[side] for pair in pairs])
            for side, name in enumerate(("source", "target"))
        }
        self._lengths = np.maximum(*(corpus.lengths for corpus in self._corpora.values()))

    def __call__(self, batch: BatchArrays, random: np.random.Generator) -> None:
        """Overwrites rows of `batch` in place with examples that fit, so its shape is unchanged."""
        batch_size, seq_len = batch["target"].shape
        if fitting_count := np.searchsorted(self._lengths, seq_len, side="right"):
            rows = np.flatnonzero(random.random(batch_size) < self._fraction)
            indices = random.integers(fitting_count, size=len(rows))
            for name in self._corpora.keys() & batch.keys():
                batch[name][rows] = self._corpora[name].get_padded_batch(indices, seq_len)


def _read_sentences(
    data: PreparedDataset, language: str, corpus: Corpus, indices: np.ndarray
) -> list[_Sentence]:
    subset = Corpus.from_sentences(list(corpus.iter_sentences(indices)))
    vocabulary = data.get_vocabulary(language)
    return [_Sentence(words, vocabulary) for words in iter_word_tokens(data, subset, language)]


def align_by_dice(
    sources: Sequence[Sequence[WordTokens]], targets: Sequence[Sequence[WordTokens]]
) -> list[list[tuple[int, int]]]:
    """Returns each pair's (source, target) word indices that are each other's best match.

    The score is the Dice coefficient over all pairs, without the co-occurrence in the pair itself.
    Unlike eflomal it is deterministic, which resuming and multiple ranks require.
    """
    word_ids: dict[WordTokens, int] = {}
    source_ids, target_ids = (
        [np.array([word_ids.setdefault(w, len(word_ids)) for w in words], int) for words in side]
        for side in (sources, targets)
    )
    if not word_ids:
        return [[] for _ in sources]
    size = len(word_ids)
    source_counts, target_counts = (
        np.bincount(np.concatenate(side), minlength=size) for side in (source_ids, target_ids)
    )
    cells = [s[:, None] * size + t for s, t in zip(source_ids, target_ids, strict=True)]
    # Each cell of a pair's [source words, target words] matrix has the key of its word pair.
    keys, inverse, counts = np.unique(
        np.concatenate(cells, axis=None), return_inverse=True, return_counts=True
    )
    dice = (2 * (counts - 1) / (source_counts[keys // size] + target_counts[keys % size]))[inverse]
    links, end = [], 0
    for cell in cells:
        end += cell.size
        scores = dice[end - cell.size : end].reshape(cell.shape)
        is_best = scores == scores.max(0, initial=_MIN_DICE)
        is_best &= scores == scores.max(1, initial=_MIN_DICE, keepdims=True)
        is_best &= (is_best.sum(0) == 1) & (is_best.sum(1, keepdims=True) == 1)
        rows, columns = is_best.nonzero()
        links.append(list(zip(rows.tolist(), columns.tolist(), strict=True)))
    return links


def _derive_example(
    source: _Sentence, target: _Sentence, links: list[tuple[int, int]], random: Random
) -> tuple[str, str]:
    """Returns a phrase pair, or the pair with its source's case changed or a span inserted."""
    (kind,) = random.choices(("phrase", "copy", "case"), (4, 5, 1))
    if kind == "case":
        return random.choice((str.lower, str.title, str.upper))(source.decode()), target.decode()
    first = random.randrange(len(links)) if links else 0
    if kind == "phrase" and links:
        link_count = random.choice((1, random.randint(1, _MAX_PHRASE_LINKS)))
        phrases = _extract_phrases(source, target, links[first : first + link_count])
        if all(map(LETTER.search, phrases)):
            if random.random() < 0.5:  # as in a heading
                return _capitalize(phrases[0]), _capitalize(phrases[1])
            return phrases
    span, (i, j) = _sample_span(random), links[first] if links else (0, 0)
    return (
        f"{source.decode(0, i)} {span} {source.decode(i)}",
        f"{target.decode(0, j)} {span} {target.decode(j)}",
    )


def _extract_phrases(
    source: _Sentence, target: _Sentence, links: list[tuple[int, int]]
) -> tuple[str, str]:
    """Returns the spans that cover `links`, or a prefix of them if the span lengths disagree."""
    rows, columns = zip(*links, strict=True)
    if abs((max(rows) - min(rows)) - (max(columns) - min(columns))) > 1:
        return _extract_phrases(source, target, links[:-1])
    return source.decode(min(rows), max(rows) + 1), target.decode(min(columns), max(columns) + 1)


def _capitalize(text: str) -> str:
    return text[0].title() + text[1:]


def _sample_span(random: Random) -> str:
    """Returns a number, or less often an alphanumeric code."""
    digits = "".join(random.choices(string.digits, k=random.randint(1, 6)))
    if random.random() < 0.8:
        return digits
    return "".join(random.choices(string.ascii_uppercase, k=random.randint(1, 3))) + digits[:3]
