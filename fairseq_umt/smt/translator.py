"""Loads, saves and translates with the phrase-based system in a directory."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import batched
from pathlib import Path

from fairseq_umt.data.dataset import Direction, get_language_id
from fairseq_umt.errors import InputError, check_format_version, require_integer, wrap_load_errors
from fairseq_umt.smt.arpa import write_arpa
from fairseq_umt.smt.backoff import WordBackoff
from fairseq_umt.smt.decoder import FEATURES, DecoderConfig, PhraseDecoder, PhraseHypothesis
from fairseq_umt.smt.language_model import LanguageModel
from fairseq_umt.smt.phrase_table import PhraseTable
from fairseq_umt.smt.vocabulary import WordVocabulary
from fairseq_umt.storage.atomic import atomic_directory, atomic_write
from fairseq_umt.storage.run_state import check_state_format
from fairseq_umt.text.entities import find_numerals
from fairseq_umt.text.hypotheses import AlignmentQuery, TextRange, Translation
from fairseq_umt.text.ngrams import MARKERS
from fairseq_umt.text.readers import normalize_text, require_lines
from fairseq_umt.text.scripts import find_phrase, find_scripts
from fairseq_umt.text.words import normalize_form

FORMAT_VERSION = 1
SMT_MANIFEST_FILE = "smt.json"
_MAX_WEIGHT = 1000
_MAX_BEAM_SIZE = 2**31 - 1  # the decoder takes a 32-bit integer
_MAX_SEGMENT_WORDS = 250  # a longer line is translated in segments, which bounds the memory
_RERANKED_COUNT = 20
_SCRIPT_SAMPLE_WORDS = 5000
_DIRECT_PHRASE_INDEX = FEATURES.index("direct phrase")


def get_vocabulary_path(directory: Path, language: str) -> Path:
    """Returns the file of the `WordVocabulary` of `language`."""
    return directory / f"words.{language}.json"


def get_language_model_path(directory: Path, language: str) -> Path:
    """Returns the file of the n-gram model of `language`."""
    return directory / f"language-model.{language}.npz"


@dataclass
class PhraseBasedTranslator:
    """A phrase-based system for both directions between two languages."""

    feature_count = len(FEATURES)
    is_phrase_based = True

    directory: Path
    languages: list[str]  # the table's source, then its target
    table: str  # a file in the directory
    weights: dict[str, list[float]]  # for translating into each language
    _decoders: dict[str, PhraseDecoder] = field(default_factory=dict)
    _backoffs: dict[str, WordBackoff] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.vocabularies = {
            name: WordVocabulary.load(get_vocabulary_path(self.directory, name))
            for name in self.languages
        }

    @classmethod
    def open(cls, directory: Path) -> "PhraseBasedTranslator":
        """Loads the manifest and the vocabularies in `directory`."""
        check_state_format(directory)
        with wrap_load_errors(directory / SMT_MANIFEST_FILE):
            stored = json.loads((directory / SMT_MANIFEST_FILE).read_bytes())
            check_format_version(directory, "SMT", stored["format"], FORMAT_VERSION)
            weights = {name: [*map(float, stored["weights"][name])] for name in stored["languages"]}
            if {*map(len, weights.values())} != {len(FEATURES)} or not all(
                abs(weight) < _MAX_WEIGHT for values in weights.values() for weight in values
            ):
                raise InputError(
                    f"{directory / SMT_MANIFEST_FILE}: each language needs "
                    f"{len(FEATURES)} weights, of a size under {_MAX_WEIGHT:,}"
                )
            return cls(directory, stored["languages"], stored["table"], weights)

    def save(self) -> None:
        """Writes the manifest atomically."""
        stored = {
            "format": FORMAT_VERSION,
            "languages": self.languages,
            "table": self.table,
            "features": FEATURES,
            "weights": self.weights,
        }
        with atomic_write(self.directory / SMT_MANIFEST_FILE) as file:
            file.write_text(json.dumps(stored, indent=1))

    @property
    def directions(self) -> list[Direction]:
        """Both (source, target) pairs."""
        first, second = self.languages
        return [(first, second), (second, first)]

    def check_direction(self, source: str, target: str) -> None:
        """Raises `InputError` unless the system translates `source` into `target`."""
        get_language_id(self.languages, source, self.directory, "source")
        get_language_id(self.languages, target, self.directory, "target")
        if source == target:
            raise InputError(f"{self.directory}: does not translate {source} into itself")

    def get_decoder(self, source: str, target: str) -> PhraseDecoder:
        """Returns the decoder of a direction, which is loaded on first use."""
        self.check_direction(source, target)
        if target not in self._decoders:
            copies = self.vocabularies[source].map_identical_words(self.vocabularies[target])
            self._decoders[target] = PhraseDecoder(*self._load_models(target), copies)
        return self._decoders[target]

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
        """Returns up to `count` translations of each line, best first; see `Translator`."""
        beam = DecoderConfig.beam_size if beam is None else beam
        require_integer("beam", beam, 1, _MAX_BEAM_SIZE)
        decoder, vocabulary = self.get_decoder(source, target), self.vocabularies[source]
        if target not in self._backoffs:
            self._backoffs[target] = WordBackoff(
                vocabulary, self.vocabularies[target], decoder.translatable_ids
            )
        sentences = (vocabulary.split(normalize_text(line)) for line in require_lines(lines))
        segmented = [
            list(batched(forms, _MAX_SEGMENT_WORDS)) or [()]
            for forms in map(self._backoffs[target].replace_forms, sentences)
        ]
        word_ids = [
            vocabulary.to_ids([*map(normalize_form, forms)])
            for segments in segmented
            for forms in segments
        ]
        decoded_count = max(count, _RERANKED_COUNT) if avoid_new_digits else count
        decoded = iter(
            decoder.decode_n_best(
                word_ids, self.weights[target], decoded_count, DecoderConfig(beam)
            )
        )
        results = []
        for line, segments in zip(lines, segmented, strict=True):
            forms = [form for segment in segments for form in segment]
            ranks = zip(*[next(decoded) for _ in segments], strict=False)
            n_best = [self._join_hypotheses(hypotheses, forms, target) for hypotheses in ranks]
            if avoid_new_digits:
                numerals = find_numerals(line)
                n_best.sort(key=lambda entry: (find_numerals(entry.text) - numerals).total())
            results.append(n_best[:count])
        return results

    def align_ranges(
        self, queries: Sequence[AlignmentQuery], source: str, target: str
    ) -> list[TextRange | None]:
        """Translates each queried range alone, and finds the result in the translation."""
        phrases = list(dict.fromkeys(query.sentence[query.start : query.end] for query in queries))
        n_best_lists = self.translate_n_best(phrases, source, target, None, _RERANKED_COUNT)
        candidates = dict(zip(phrases, n_best_lists, strict=True))

        def align_range(sentence: str, start: int, end: int, translation: str) -> TextRange | None:
            offset = start * len(translation) / len(sentence)
            for candidate in candidates[sentence[start:end]]:
                ranges = find_phrase(translation, candidate.text)
                if ranges and any(map(str.isalnum, candidate.text)):
                    return min(ranges, key=lambda text_range: abs(text_range[0] - offset))
            return None

        return [align_range(*query) for query in queries]

    def compute_word_costs(self, words: Sequence[str], language: str) -> list[float]:
        """Returns 1 plus the relative frequency rank of each known form, and 2 for any other."""
        vocabulary = self.vocabularies[language]
        ids = vocabulary.to_ids([*map(normalize_form, words)])
        return [
            1 + id_ / len(vocabulary.forms) if vocabulary.has_form(word) else 2.0
            for word, id_ in zip(words, ids, strict=True)
        ]

    def score_words(self, lines: Sequence[str], language: str) -> None:
        """Returns None: the decoder ignores the case of the source."""

    def get_scripts(self, language: str) -> frozenset[str]:
        """Returns the ISO 15924 codes of the scripts of the frequent words of `language`."""
        forms = self.vocabularies[language].forms[len(MARKERS) : _SCRIPT_SAMPLE_WORDS]
        return find_scripts("".join(forms), language)

    def _join_hypotheses(
        self, hypotheses: Sequence[PhraseHypothesis], source_forms: Sequence[str], target: str
    ) -> Translation:
        """Returns the translation of a line from one hypothesis for each of its segments."""
        words = [
            word if word >= 0 else word - _MAX_SEGMENT_WORDS * index
            for index, hypothesis in enumerate(hypotheses)
            for word in hypothesis.words
        ]
        columns = zip(*(hypothesis.features for hypothesis in hypotheses), strict=True)
        features = tuple(map(math.fsum, columns))
        # The direct phrase probability per source word, times the fraction of words translated.
        word_count = max(len(source_forms), 1)
        translated_fraction = 1 - sum(word < 0 for word in words) / word_count
        confidence = translated_fraction * math.exp(features[_DIRECT_PHRASE_INDEX] / word_count)
        text = self.vocabularies[target].detokenize(words, source_forms, target)
        score = math.sumprod(self.weights[target], features)
        return Translation(text, min(confidence, 1.0), score, features)

    def export_moses(self, output_directory: Path) -> None:
        """Writes Moses phrase tables and ARPA language models for both directions."""
        words = {
            name: [word.replace("|", "&#124;") for word in vocabulary.ids]
            for name, vocabulary in self.vocabularies.items()
        }
        with atomic_directory(output_directory) as directory:
            for source, target in self.directions:
                table, model = self._load_models(target)
                table.write_moses(
                    directory / f"phrase-table.{source}-{target}.gz", words[source], words[target]
                )
                write_arpa(model, words[target], directory / f"{target}.arpa")

    def _load_models(self, target: str) -> tuple[PhraseTable, LanguageModel]:
        with wrap_load_errors(self.directory / self.table):
            table = PhraseTable.load(self.directory / self.table)
        with wrap_load_errors(get_language_model_path(self.directory, target)):
            model = LanguageModel.load(get_language_model_path(self.directory, target))
        return table if target == self.languages[1] else table.reverse_direction(), model
