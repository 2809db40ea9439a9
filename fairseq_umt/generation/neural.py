"""Translation of raw sentences with a neural model."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import permutations
from pathlib import Path

import numpy as np
import regex
import torch

from fairseq_umt.checkpoints.loading import open_model
from fairseq_umt.data.corpus import Corpus
from fairseq_umt.data.samplers import BatchLimits, batch_by_length
from fairseq_umt.data.symbols import UNK
from fairseq_umt.data.tokenizers.dictionary import DictionaryTokenizer
from fairseq_umt.data.vocabulary import Vocabulary
from fairseq_umt.errors import InputError, require_integer
from fairseq_umt.generation.beam_search import BeamSearch, Hypothesis
from fairseq_umt.generation.forced_decoding import (
    align_by_occlusion,
    compute_token_log_probs,
    compute_word_log_probs,
)
from fairseq_umt.ops.device import select_device, select_dtype
from fairseq_umt.text.hypotheses import (
    AlignmentQuery,
    TextRange,
    Translation,
    combine_n_best,
    concat_translations,
)
from fairseq_umt.text.readers import require_lines
from fairseq_umt.text.scripts import find_scripts

_MAX_GPU_BATCH_TOKENS, _MAX_CPU_BATCH_TOKENS = 100_000, 12_000  # summed over the beam
_MAX_SAMPLED_SUBWORDS = 16_000
_SENTENCE_END = regex.compile(r"\p{Sentence_Terminal}[\p{Pe}\p{Pf}\"']*$")
_BYTE_SUBWORD = regex.compile(r"<0x[0-9A-F]{2}>")
_DIGIT = regex.compile(r"\d")


def split_tokens(ids: list[int], vocabulary: Vocabulary, max_length: int) -> Iterator[list[int]]:
    """Yields segments of at most `max_length` tokens: at sentence ends, or else between words."""
    start = 0
    while len(ids) > max_length and start < len(ids):
        window = ids[start : start + max_length + 1]
        word_starts = (np.flatnonzero(vocabulary.word_start_mask[window[1:]]) + 1).tolist()
        # Scripts without spaces have no word start after a full stop either.
        offsets = word_starts or range(1, len(window))
        ends = (
            end for end in offsets if _SENTENCE_END.search(vocabulary.subwords[window[end - 1]])
        )
        length = next(ends, len(window) if len(window) <= max_length else offsets[-1])
        yield window[:length]
        start += length
    if start < len(ids):
        yield ids


def build_translation(text: str, mean_log_prob: float, token_count: int) -> Translation:
    """Returns a neural translation. Its features are its log-probability and `token_count`."""
    features = mean_log_prob * token_count, float(token_count)
    return Translation(text, math.exp(mean_log_prob), mean_log_prob, features)


class NeuralTranslator:
    """The `Translator` of a checkpoint, or of a model that `import` accepts."""

    feature_count = 2
    is_phrase_based = False

    def __init__(self, path: Path | str, *, cpu: bool = False, precision: str = "auto") -> None:
        device = select_device(cpu)
        dtype = select_dtype(device, precision)
        checkpoint = open_model(path)
        checkpoint.require_decoder()
        self._path = checkpoint.path
        self._metadata = checkpoint.metadata
        self._model = checkpoint.load_model(device, dtype)

    def check_direction(self, source: str, target: str) -> tuple[int, int]:
        """Returns the language ids, or raises `InputError` for an unsupported direction."""
        return self._metadata.get_language_ids(source, target, self._path)

    def is_pretokenized(self, line: str) -> bool:
        """Whether `line` is in subwords, which only a model without a subword model accepts."""
        tokenizer = self._metadata.source_vocabulary.tokenizer
        return isinstance(tokenizer, DictionaryTokenizer) and tokenizer.is_pretokenized(line)

    def translate(
        self, lines: Sequence[str], source: str, target: str, beam: int | None = None
    ) -> list[str]:
        """Returns one translation for each line, without the document front end."""
        return [best.text for (best,) in self.translate_n_best(lines, source, target, beam, 1)]

    def translate_n_best(
        self,
        lines: Sequence[str],
        source: str,
        target: str,
        beam: int | None,
        count: int,
        *,
        avoid_new_digits: bool = False,
    ) -> list[list[Translation]]:
        """See `Translator`. The beam grows to `count`, and an empty line stays empty."""
        beam = BeamSearch.size if beam is None else beam
        require_integer("beam", beam, 1)
        language_ids = self.check_direction(source, target)
        vocabulary = self._metadata.source_vocabulary
        segmented = [
            list(split_tokens(ids, vocabulary, self._metadata.max_source_length))
            for ids in vocabulary.encode(require_lines(lines))
        ]
        segments = [segment for line_segments in segmented for segment in line_segments]
        groups: dict[frozenset[str] | None, list[int]] = defaultdict(list)
        for index, segment in enumerate(segments):
            digits = _find_digits(vocabulary.decode(segment)) if avoid_new_digits else None
            groups[digits].append(index)
        n_best_lists: dict[int, list[Translation]] = {}
        for digits, indices in groups.items():
            search = BeamSearch(max(beam, count), suppressed_tokens=self._find_digit_tokens(digits))
            for index, hypotheses in self._search(search, segments, indices, language_ids):
                n_best_lists[index] = [*map(self._decode_hypothesis, hypotheses[:count])]
        in_order = (n_best_lists[index] for index in range(len(segments)))
        return [
            [
                concat_translations(parts, "".join(part.text for part in parts).lstrip())
                for parts in combine_n_best([next(in_order) for _ in line_segments], count)
            ]
            if line_segments
            else [build_translation("", 0.0, 0)]
            for line_segments in segmented
        ]

    def score_pairs(
        self, sources: Sequence[str], targets: Sequence[str], source: str, target: str
    ) -> list[float]:
        """Returns the mean natural log-probability of each target's tokens, EOS included."""
        if len(require_lines(sources)) != len(require_lines(targets)):
            raise InputError(
                f"sources and targets differ in length: {len(sources)} and {len(targets)}"
            )
        log_probs = compute_token_log_probs(
            self._model,
            self._metadata.source_vocabulary.encode(sources),
            self._metadata.vocabulary.encode(targets),
            self.check_direction(source, target),
        )
        return [float(values.mean()) for values in log_probs]

    def align_ranges(
        self, queries: Sequence[AlignmentQuery], source: str, target: str
    ) -> list[TextRange | None]:
        """See `Translator`."""
        language_ids = self.check_direction(source, target)
        return align_by_occlusion(self._model, self._metadata, queries, language_ids)

    def compute_word_costs(self, words: Sequence[str], language: str) -> list[float]:
        """Returns each word's subword count plus a fraction: lower ids are more frequent."""
        vocabulary = self._get_vocabulary(language)

        def compute_cost(ids: Sequence[int]) -> float:
            if not ids or any(
                id_ == UNK or _BYTE_SUBWORD.match(vocabulary.subwords[id_]) for id_ in ids
            ):
                return math.inf
            return len(ids) + sum(ids) / (len(ids) * len(vocabulary))

        return [*map(compute_cost, vocabulary.encode(words))]

    def score_words(self, lines: Sequence[str], language: str) -> list[list[float]] | None:
        """See `Translator`. Only a model that translates into `language` has such scores."""
        for source, target in self._metadata.directions or permutations(
            self._metadata.languages, 2
        ):
            if target == language:
                language_ids = self.check_direction(source, target)
                return compute_word_log_probs(
                    self._model, self._metadata.vocabulary, lines, language_ids
                )
        return None

    def get_scripts(self, language: str) -> frozenset[str]:
        """See `Translator`."""
        vocabulary = self._get_vocabulary(language)
        stride = math.ceil(len(vocabulary) / _MAX_SAMPLED_SUBWORDS)
        return find_scripts(vocabulary.decode(range(0, len(vocabulary), stride)), language, stride)

    def _get_vocabulary(self, language: str) -> Vocabulary:
        """Only a model with one direction has two vocabularies."""
        directions = self._metadata.directions
        if directions and language == directions[0][0]:
            return self._metadata.source_vocabulary
        return self._metadata.vocabulary

    @cached_property
    def _token_digits(self) -> dict[int, frozenset[str]]:
        vocabulary = self._metadata.vocabulary
        return {
            id_: _find_digits(vocabulary.decode([id_]))
            for id_, subword in enumerate(vocabulary.subwords)
            if _DIGIT.search(subword)
        }

    def _find_digit_tokens(self, allowed_digits: frozenset[str] | None) -> tuple[int, ...]:
        """Returns the tokens with a digit outside `allowed_digits`; None allows all."""
        if allowed_digits is None:
            return ()
        return tuple(id_ for id_, digits in self._token_digits.items() if digits - allowed_digits)

    def _search(
        self,
        search: BeamSearch,
        segments: Sequence[list[int]],
        indices: Sequence[int],
        language_ids: tuple[int, int],
    ) -> Iterable[tuple[int, list[Hypothesis]]]:
        corpus = Corpus.from_sentences([segments[index] for index in indices])
        device = self._model.device
        max_tokens = _MAX_GPU_BATCH_TOKENS if device.type == "cuda" else _MAX_CPU_BATCH_TOKENS
        for batch in batch_by_length(
            corpus.lengths, BatchLimits(max(max_tokens // search.size, 1))
        ):
            tokens = torch.from_numpy(corpus.get_padded_batch(batch)).to(device)
            results = search(self._model, tokens, *language_ids)
            yield from zip((indices[row] for row in batch.tolist()), results, strict=True)

    def _decode_hypothesis(self, hypothesis: Hypothesis) -> Translation:
        """The text has a leading space if it starts a word, so that segments can be joined."""
        vocabulary, ids = self._metadata.vocabulary, hypothesis.tokens.tolist()
        space = " " if vocabulary.word_start_mask[ids[0]] else ""
        return build_translation(space + vocabulary.decode(ids), hypothesis.score, len(ids))


def _find_digits(text: str) -> frozenset[str]:
    return frozenset(_DIGIT.findall(text))
