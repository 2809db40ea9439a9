"""Distills static word vectors by averaging a contextual encoder's states over a corpus."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, chain

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fairseq_umt.data.corpus import Corpus
from fairseq_umt.embeddings.sentence.encoder import SentenceEncoder
from fairseq_umt.errors import InputError
from fairseq_umt.text.words import TokenizedText, normalize_form

SENSE_SEPARATOR = "#"
_TEMPERATURE = 0.1
_CLUSTERING_ROUNDS = 10
_MIN_CONTEXTS_PER_SENSE = 3


@dataclass(frozen=True)
class DistillationConfig:
    """The flags of `vectors --model`."""

    max_words: int = 50_000
    min_count: int = 3
    max_contexts: int = 16  # of each word
    weight_contexts: bool = False  # by their similarity to the mean context
    senses: int = 1


def distill_word_vectors(
    encoder: SentenceEncoder,
    text: TokenizedText,
    language: str | None,
    config: DistillationConfig,
) -> tuple[list[str], Tensor]:
    """Returns the words by descending frequency, and their `[num_words, embed_dim]` vectors.

    A word's most frequent sense is named after it. The others come last, as `word#2` and so on.
    """
    frequent_words = text.counts.most_common(config.max_words)
    words = [word for word, count in frequent_words if count >= config.min_count]
    if len(words) < 2:
        raise InputError(
            f"the text has too few words that occur {config.min_count} times (--min-count): "
            f"expected at least 2, got {len(words)}"
        )
    word_states = _collect_context_states(encoder, text, language, words, config.max_contexts)
    mean = torch.stack([states.float().mean(0) for states in word_states.values()]).mean(0)
    main_senses: dict[str, Tensor] = {}
    minor_senses: dict[str, Tensor] = {}
    for word, states in word_states.items():
        main_senses[word], *senses = _cluster_senses(states.float() - mean, config)
        for rank, sense in enumerate(senses, 2):
            minor_senses[f"{word}{SENSE_SEPARATOR}{rank}"] = sense
    vectors = torch.stack([*main_senses.values(), *minor_senses.values()])
    return [*main_senses, *minor_senses], vectors


def _collect_context_states(
    encoder: SentenceEncoder,
    text: TokenizedText,
    language: str | None,
    words: list[str],
    max_contexts: int,
) -> dict[str, Tensor]:
    """Maps each word to `[num_contexts, embed_dim]`: the mean state of its tokens in each."""
    forms = sorted({*chain.from_iterable(text.sentences)})
    form_ids = dict(zip(forms, encoder.vocabulary.encode(forms), strict=True))
    remaining = Counter(dict.fromkeys(words, max_contexts))
    sentences, sentence_spans = [], []
    # A sentence is encoded only if one of its words needs more contexts. Short ones are cheapest.
    for sentence in sorted(text.sentences, key=lambda sentence: abs(len(sentence) - 12)):
        ends = accumulate(len(form_ids[form]) for form in sentence)
        spans = []
        for form, end in zip(sentence, ends, strict=True):
            word = normalize_form(form)
            if remaining[word] and form_ids[form] and end <= encoder.max_length:
                remaining[word] -= 1
                spans.append((word, end - len(form_ids[form]), end))
        if spans:
            ids = [id_ for form in sentence for id_ in form_ids[form]]
            sentences.append(ids[: encoder.max_length])
            sentence_spans.append(spans)
    contexts: dict[str, list[Tensor]] = {word: [] for word in words}
    for row, states in encoder.iter_token_states(Corpus.from_sentences(sentences), language):
        for word, start, end in sentence_spans[row]:
            contexts[word].append(states[start:end].mean(0))
    return {word: torch.stack(means) for word, means in contexts.items() if means}


def _cluster_senses(states: Tensor, config: DistillationConfig) -> Iterator[Tensor]:
    """Yields the mean of each spherical k-means cluster of `states`, the largest first."""
    unit_states = F.normalize(states)
    clusters = torch.zeros(len(states), dtype=torch.int64)
    if config.senses > 1:
        centroids = unit_states[:1]
        for _ in range(min(config.senses, len(states)) - 1):  # farthest-point initialization
            farthest = (unit_states @ centroids.T).amax(1).argmin()
            centroids = torch.cat([centroids, unit_states[farthest][None]])
        for _ in range(_CLUSTERING_ROUNDS):
            clusters = (unit_states @ centroids.T).argmax(1)
            centroids = F.normalize(
                torch.zeros_like(centroids).index_add_(0, clusters, unit_states)
            )
    sizes = np.bincount(clusters)
    for rank, cluster in enumerate(np.argsort(-sizes, kind="stable")):
        if rank == 0 or sizes[cluster] >= _MIN_CONTEXTS_PER_SENSE:
            members = unit_states[clusters == cluster]
            logits = torch.zeros(len(members))
            if config.weight_contexts:
                logits = members @ members.mean(0) / _TEMPERATURE
            yield logits.softmax(0) @ states[clusters == cluster]
