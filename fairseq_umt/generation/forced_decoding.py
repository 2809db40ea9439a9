"""The probabilities of given translations, and the word alignment that follows from them."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import torch

from fairseq_umt.checkpoints.checkpoint import CheckpointMetadata
from fairseq_umt.data.corpus import Corpus
from fairseq_umt.data.samplers import BatchLimits, batch_by_length
from fairseq_umt.data.vocabulary import Vocabulary
from fairseq_umt.nn.transformer import Transformer, shift_targets_right
from fairseq_umt.text.hypotheses import AlignmentQuery, TextRange
from fairseq_umt.text.scripts import WORD_UNIT

_MAX_BATCH_LOGITS = 1 << 24  # target tokens times vocab_size
_MIN_LOG_PROB_DROP = 0.7  # nats; below it, no word depends on the removed text
_MIN_NEIGHBOR_DROP_FRACTION = 0.6  # of the largest drop


@torch.no_grad()
def compute_token_log_probs(
    model: Transformer,
    sources: Sequence[Sequence[int]],
    targets: Sequence[Sequence[int]],
    language_ids: tuple[int, int],
) -> list[np.ndarray]:
    """Returns the log-probabilities `[len(target) + 1]` of each target and its EOS.

    `sources` and `targets` hold token ids without EOS.
    """
    corpora = Corpus.from_sentences(sources), Corpus.from_sentences(targets)
    limits = BatchLimits(_MAX_BATCH_LOGITS // model.config.vocab_size)
    results: dict[int, np.ndarray] = {}
    for batch in batch_by_length(np.maximum(corpora[0].lengths, corpora[1].lengths), limits):
        source, target = (
            torch.from_numpy(corpus.get_padded_batch(batch)).to(model.device) for corpus in corpora
        )
        source_languages, target_languages = (
            source.new_full((len(batch),), language_id) for language_id in language_ids
        )
        encoded = model.encode(source, source_languages)
        states, layout = model.decode(shift_targets_right(target), target_languages, encoded)
        log_probs = model.compute_logits(layout.unpack(states)).log_softmax(-1, torch.float32)
        rows = log_probs.gather(2, target[:, :, None])[:, :, 0].cpu().numpy()
        for index, row in zip(batch.tolist(), rows, strict=True):
            results[index] = row[: corpora[1].lengths[index]]
    return [results[index] for index in range(len(targets))]


def compute_word_log_probs(
    model: Transformer, vocabulary: Vocabulary, lines: Sequence[str], language_ids: tuple[int, int]
) -> list[list[float]]:
    """Returns the log-probability of each `WORD_UNIT`, with the decoder as a language model."""
    log_probs = compute_token_log_probs(
        model, [[]] * len(lines), vocabulary.encode(lines), language_ids
    )
    return [
        [float(values[start:end].sum()) for start, end in _find_word_tokens(line, vocabulary)[1]]
        for line, values in zip(lines, log_probs, strict=True)
    ]


def align_by_occlusion(
    model: Transformer,
    metadata: CheckpointMetadata,
    queries: Sequence[AlignmentQuery],
    language_ids: tuple[int, int],
) -> list[TextRange | None]:
    """Returns the words of each translation that become improbable without the queried range."""
    occluded = [query.sentence[: query.start] + query.sentence[query.end :] for query in queries]
    complete_pairs = [(query.sentence, query.translation) for query in queries]
    occluded_pairs = [
        (text, query.translation) for text, query in zip(occluded, queries, strict=True)
    ]
    pairs = list(dict.fromkeys(complete_pairs + occluded_pairs))
    sources = metadata.source_vocabulary.encode(source for source, _ in pairs)
    targets = metadata.vocabulary.encode(target for _, target in pairs)
    log_probs = dict(
        zip(pairs, compute_token_log_probs(model, sources, targets, language_ids), strict=True)
    )
    find_words = cache(lambda text: _find_word_tokens(text, metadata.vocabulary))
    return [
        _select_words(*find_words(complete[1]), log_probs[complete] - log_probs[incomplete])
        for complete, incomplete in zip(complete_pairs, occluded_pairs, strict=True)
    ]


def _find_word_tokens(text: str, vocabulary: Vocabulary) -> tuple[list[TextRange], np.ndarray]:
    """Returns the ranges of the words of `text`, and of their tokens `[num_words, 2]`."""
    (ids,) = vocabulary.encode([text])
    token_ends = [len(vocabulary.decode(ids[: index + 1])) for index in range(len(ids))]
    words = [match.span() for match in WORD_UNIT.finditer(text)]
    # A word starts after the token that completes the text before it: a bare space is part of it.
    previous_ends = [len(text[:start].rstrip()) for start, _ in words]
    first_tokens = np.searchsorted([0, *token_ends], previous_ends)
    last_tokens = np.searchsorted(token_ends, [end for _, end in words])
    return words, np.stack([first_tokens, last_tokens + 1], 1)


def _select_words(
    words: Sequence[TextRange], token_ranges: np.ndarray, token_drops: np.ndarray
) -> TextRange | None:
    """Returns the word with the largest drop in log-probability, with its affected neighbors."""
    drops = [token_drops[start:end].sum() for start, end in token_ranges]
    if max(drops, default=0) < _MIN_LOG_PROB_DROP:
        return None
    first = last = int(np.argmax(drops))
    min_drop = max(_MIN_NEIGHBOR_DROP_FRACTION * drops[first], _MIN_LOG_PROB_DROP)
    while first > 0 and drops[first - 1] >= min_drop:
        first -= 1
    while last + 1 < len(drops) and drops[last + 1] >= min_drop:
        last += 1
    return words[first][0], words[last][1]
