"""Synthetic pairs from word-by-word translation: a fast cross-lingual initialization."""

import logging
import random
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import accumulate, combinations
from pathlib import Path

import numpy as np
import torch.nn.functional as F

from fairseq_umt.data.dataset import CorpusKey, PreparedDataset
from fairseq_umt.data.prepare import binarize_corpus
from fairseq_umt.embeddings.word.cross_lingual import build_cross_lingual_spaces
from fairseq_umt.embeddings.word.dictionary import (
    extract_word_pairs,
    orient_dictionary,
    read_word_pairs,
)
from fairseq_umt.embeddings.word.files import write_word_vectors
from fairseq_umt.embeddings.word.lexicon import Lexicon, induce_lexicons
from fairseq_umt.embeddings.word.mapper import MappingError
from fairseq_umt.embeddings.word.skipgram import MIN_COUNT, train_vectors
from fairseq_umt.embeddings.word.spaces import WordVectors
from fairseq_umt.errors import InputError
from fairseq_umt.storage.atomic import atomic_write
from fairseq_umt.text.entities import find_copy_through_words
from fairseq_umt.text.glossary import Glossary
from fairseq_umt.text.readers import normalize_text
from fairseq_umt.text.word_splitting import select_word_splitters
from fairseq_umt.text.words import (
    TokenizedText,
    detokenize,
    get_mapped_vectors_path,
    normalize_form,
)

logger = logging.getLogger(__name__)

DEFAULT_MAX_TOKENS = 30_000_000  # of each language
MAX_PAIR_LENGTH = 250  # in tokens
_DICTIONARY_WEIGHT = 0.7  # in the interpolation with the induced lexicon
_DEFAULT_MAX_SENTENCES = 10_000
_MIN_VOCAB_SIZE = 20
_MIN_DICTIONARY_COVERAGE = 0.5  # of running words, for translating without a mapping


def add_word_by_word_pairs(
    dataset: PreparedDataset,
    dictionary_path: Path | None = None,
    max_tokens: int = DEFAULT_MAX_TOKENS,
) -> None:
    """Adds a synthetic corpus for each direction between the monolingual corpora of `dataset`.

    Up to `max_tokens` of each language are used. Raises `MappingError` if neither the word
    mapping nor the dictionary gives a usable lexicon.
    """
    dataset.require_joint_vocabulary()
    dataset.require_writable()
    keys = {key.languages[0]: key for key in dataset.find_corpora("train", 1)}
    if len(keys) < 2 or (dictionary_path and len(keys) > 2):
        constraint = "exactly" if dictionary_path else "at least"
        raise InputError(
            f"{dataset.path}: needs monolingual text in {constraint} two languages, not {len(keys)}"
        )
    if dataset.find_corpora("synthetic", 2):
        raise InputError(f"{dataset.path}: has synthetic pairs already")
    dictionary = read_word_pairs(dictionary_path) if dictionary_path else []
    lines = {name: decode_corpus(dataset, key, name, max_tokens) for name, key in keys.items()}
    splitters = select_word_splitters(lines, dataset.unsegmented_languages)
    texts = {language: TokenizedText(lines.pop(language), splitters[language]) for language in keys}
    for language, text in texts.items():
        vocab_size = sum(count >= MIN_COUNT for count in text.counts.values())
        if vocab_size < _MIN_VOCAB_SIZE:
            raise MappingError(
                f"the word mapping failed: the {language} text has too few recurring words "
                f"({vocab_size}; the minimum is {_MIN_VOCAB_SIZE})"
            )
    logger.info("training word vectors for %s", ", ".join(texts))
    vectors = dict(zip(texts, train_vectors(list(texts.values())), strict=True))

    lexicons, glossaries = {}, {}
    for languages in combinations(sorted(texts), 2):
        seed_pairs = orient_dictionary(dictionary, *(texts[name].counts for name in languages))
        glossaries[languages] = Glossary(seed_pairs)
        glossaries[languages[::-1]] = Glossary(pair[::-1] for pair in seed_pairs)
        if (key := CorpusKey("train", languages)) in dataset.corpus_keys:
            sides = (
                TokenizedText(decode_corpus(dataset, key, name), splitters[name])
                for name in languages
            )
            seed_pairs += extract_word_pairs(*sides)
        lexicons[languages], lexicons[languages[::-1]] = _build_lexicons(
            languages, texts, vectors, seed_pairs, dataset.path
        )
    for (source, target), lexicon in lexicons.items():
        pairs = _translate_corpus(texts[source], texts[target], lexicon, glossaries[source, target])
        binarize_corpus(dataset, CorpusKey("synthetic", (target, source)), pairs, MAX_PAIR_LENGTH)
    dataset.save_manifest()


def decode_corpus(
    dataset: PreparedDataset, key: CorpusKey, language: str, max_tokens: int | None = None
) -> list[str]:
    """Decodes a random sample of a corpus: `max_tokens` tokens, or else 10,000 sentences.

    The order is the same for both sides of a parallel corpus.
    """
    corpus = dataset.open_corpus(key, language)
    indices = np.random.default_rng(0).permutation(len(corpus))
    if max_tokens:
        indices = indices[np.cumsum(corpus.lengths[indices]) <= max_tokens]
    else:
        indices = indices[:_DEFAULT_MAX_SENTENCES]
    return [dataset.vocabulary.tokenizer.decode(ids) for ids in corpus.iter_sentences(indices)]


def _build_lexicons(
    languages: tuple[str, str],
    texts: Mapping[str, TokenizedText],
    vectors: Mapping[str, WordVectors],
    seed_pairs: list[tuple[str, str]],
    directory: Path,
) -> list[Lexicon]:
    """Returns the lexicons of both directions, and saves the mapped vectors in `directory`."""
    source, target = (texts[language] for language in languages)
    seed_lexicons = [
        _build_seed_lexicon(seed_pairs, target),
        _build_seed_lexicon([pair[::-1] for pair in seed_pairs], source),
    ]
    try:
        spaces = build_cross_lingual_spaces(
            [source, target], [vectors[language] for language in languages], seed_pairs
        )
    except MappingError as error:
        message = f"{'-'.join(languages)}: {error}"
        covered_count = sum(source.counts[word] for word in seed_lexicons[0])
        if covered_count < _MIN_DICTIONARY_COVERAGE * source.counts.total():
            raise MappingError(message) from None
        logger.warning("%s. Translating with the known word pairs alone", message)
        return seed_lexicons
    for language, space in zip(languages, spaces, strict=True):
        skipgram_part = space.vectors[:, : vectors[language].vectors.shape[1]]
        with atomic_write(get_mapped_vectors_path(directory, languages, language)) as path:
            write_word_vectors(path, space.words, F.normalize(skipgram_part))
    return list(map(_interpolate_lexicons, induce_lexicons(*spaces), seed_lexicons))


def _build_seed_lexicon(pairs: list[tuple[str, str]], target: TokenizedText) -> Lexicon:
    """Weights each translation by its count in `target`; a multi-word one counts as 1."""
    lexicon: Lexicon = {}
    for word, translation in pairs:
        if weight := target.counts[translation] or float(" " in translation):
            lexicon.setdefault(word, {})[translation] = weight
    return lexicon


def _interpolate_lexicons(induced: Lexicon, seed: Lexicon) -> Lexicon:
    """The induced lexicon keeps some weight, because dictionaries omit inflected forms."""
    interpolated = dict(induced)
    for word, seed_weights in seed.items():
        mixture: dict[str, float] = defaultdict(float)
        for coefficient, weights in (
            (_DICTIONARY_WEIGHT, seed_weights),
            (1 - _DICTIONARY_WEIGHT, induced.get(word, {})),
        ):
            for translation, weight in weights.items():
                mixture[translation] += coefficient * weight / sum(weights.values())
        interpolated[word] = dict(mixture)
    return interpolated


def _translate_corpus(
    source: TokenizedText, target: TokenizedText, lexicon: Lexicon, glossary: Glossary
) -> Iterator[tuple[str, str]]:
    """Yields (translation, sentence) pairs, sampling each word's translation from `lexicon`.

    A term of `glossary` gets one of its listed translations.
    Unknown words are copied, which teaches the model to copy names.
    """
    generator = random.Random(0)
    copied_words, samples = find_copy_through_words(source, target), {}
    for word, weights in lexicon.items():
        if word not in copied_words:
            forms = [target.most_frequent_form.get(entry, f" {entry}") for entry in weights]
            samples[word] = generator.choices(forms, [*weights.values()], k=source.counts[word])
    for forms in filter(None, source.sentences):
        translated_forms = [
            samples[word].pop() if (word := normalize_form(form)) in samples else form
            for form in forms
        ]
        sentence = "".join(forms)
        for term in glossary.find_terms(sentence):
            ends = [*accumulate(map(len, forms))]
            start, end = bisect_right(ends, term.start), bisect_left(ends, term.end) + 1
            if "".join(forms[start:end]).strip() == sentence[term.start : term.end]:
                counts = [target.counts[entry] + 1 for entry in term.targets]
                (entry,) = generator.choices(term.targets, counts)
                form = target.most_frequent_form.get(entry, f" {entry}")
                translated_forms[start:end] = [form] + [""] * (end - start - 1)
        translation = detokenize(translated_forms, target.capitalizes_sentences)
        yield normalize_text(translation), sentence.strip()
