"""The `smt` pipeline: from monolingual text to a phrase-based system."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import torch

from fairseq_umt.data.prepare import RawText
from fairseq_umt.data.vocabulary_learning import is_unsegmented
from fairseq_umt.embeddings.word.cross_lingual import build_cross_lingual_spaces
from fairseq_umt.embeddings.word.dictionary import orient_dictionary, read_word_pairs
from fairseq_umt.embeddings.word.files import read_word_vectors, write_word_vectors
from fairseq_umt.embeddings.word.skipgram import SkipgramConfig, train_vectors
from fairseq_umt.embeddings.word.spaces import WordVectors
from fairseq_umt.errors import InputError
from fairseq_umt.pipelines.dictionary import store_dictionary
from fairseq_umt.pipelines.runner import Stage, StageRunner, hash_file, hash_texts, open_runner
from fairseq_umt.smt import language_model
from fairseq_umt.smt.arpa import read_arpa
from fairseq_umt.smt.decoder import DEFAULT_WEIGHTS, DecoderConfig
from fairseq_umt.smt.extraction import extract_table
from fairseq_umt.smt.induction import induce_table
from fairseq_umt.smt.monolingual import MonolingualData
from fairseq_umt.smt.phrase_table import PhraseTable
from fairseq_umt.smt.translator import (
    SMT_MANIFEST_FILE,
    PhraseBasedTranslator,
    get_language_model_path,
    get_vocabulary_path,
)
from fairseq_umt.smt.tuning import tune_weights
from fairseq_umt.smt.vocabulary import WordVocabulary
from fairseq_umt.storage.atomic import atomic_write
from fairseq_umt.text.alignment import align_words
from fairseq_umt.text.ngrams import FlatText
from fairseq_umt.text.word_splitting import select_word_splitters

logger = logging.getLogger(__name__)

BACK_TRANSLATION_BEAM = DecoderConfig(beam_size=30, max_options=10)
_MIN_SENTENCE_COUNT = 20
_MAX_VECTOR_COUNT = 100_000
_MIN_PRUNED_ORDER = 3
_TABLE_FILE = "table-{}.npz"  # by back-translation round; 0 is the induced table
_TUNING_KEY = "tuning"


@dataclass(frozen=True)
class SmtConfig:
    """The flags of `smt`."""

    vectors: Mapping[str, Path] = field(default_factory=dict)  # by language; none are then trained
    language_models: Mapping[str, Path] = field(default_factory=dict)  # ARPA files, by language
    dictionary: Path | None = None
    order: int = 5  # of the language models
    max_phrases: int = 20_000  # bigrams that get vectors
    rounds: int = 3  # of back-translation
    sentences_per_round: int = 100_000  # of each language
    tune_weights: bool = True
    cpu: bool = False

    def validate(self, languages: Sequence[str]) -> None:
        """Raises `InputError` unless the settings fit monolingual text in `languages`."""
        if len(languages) != 2:
            raise InputError(f"smt needs --mono in exactly two languages, not {len(languages)}")
        if unknown := {*self.vectors, *self.language_models} - {*languages}:
            raise InputError(f"--vectors or --lm names '{min(unknown)}', which has no --mono text")
        if len(self.vectors) == 1:
            raise InputError(
                f"give --vectors for both languages or for neither, not only '{min(self.vectors)}'"
            )
        if not 1 <= self.order <= language_model.MAX_ORDER:
            raise InputError(
                f"--order must be in the range 1 to {language_model.MAX_ORDER}, not {self.order}"
            )

    def build_identity(self) -> dict[str, object]:
        """Returns the settings that must not change on resuming, under their stored keys."""
        return {
            "--vectors": {name: hash_file(path) for name, path in self.vectors.items()},
            "--lm": {name: hash_file(path) for name, path in self.language_models.items()},
            "--dictionary": self.dictionary and hash_file(self.dictionary),
            "--order": self.order,
            "--phrases": self.max_phrases,
            "--sentences": self.sentences_per_round,
            "--no-tuning": not self.tune_weights,
        }


def train_smt(
    texts: Sequence[RawText], config: SmtConfig, output_directory: Path
) -> PhraseBasedTranslator:
    """Starts or resumes building a system from monolingual `texts` in `output_directory`."""
    with open_runner(output_directory, hash_texts(texts) | config.build_identity()) as runner:
        lines: dict[str, list[str]] = {}
        for text in texts:
            lines.setdefault(text.corpus_key.languages[0], []).extend(
                row[0] for row in text.read_rows()
            )
        unique_lines = {name: [*dict.fromkeys(filter(None, lines[name]))] for name in lines}
        pipeline = SmtPipeline(unique_lines, config, runner)
        if config.dictionary:
            store_dictionary(config.dictionary, texts, runner)
        return pipeline.build_system()


class SmtPipeline:
    """The stages of `smt`. `lines` has the unique, normalized lines of each of two languages."""

    def __init__(
        self, lines: Mapping[str, Sequence[str]], config: SmtConfig, runner: StageRunner
    ) -> None:
        self.config, self.runner, self.directory = config, runner, runner.directory
        self.languages = sorted(lines)
        config.validate(self.languages)
        self.dictionary = read_word_pairs(config.dictionary) if config.dictionary else []
        self.lines = {}
        for language, corpus in lines.items():
            if len(corpus) < _MIN_SENTENCE_COUNT:
                raise InputError(
                    f"the {language} text must have at least {_MIN_SENTENCE_COUNT} unique lines, "
                    f"not {len(corpus)}"
                )
            permutation = np.random.default_rng(0).permutation(len(corpus))
            self.lines[language] = [corpus[index] for index in permutation.tolist()]

    def build_system(self) -> PhraseBasedTranslator:
        """Runs the unfinished stages, and returns the system with the last round's table."""
        stages = self._plan_stages()
        self.runner.run_stages(lambda: stages)
        return self._save_system(_TABLE_FILE.format(self.config.rounds))

    def _plan_stages(self) -> list[Stage]:
        """The estimates are rough seconds, which the runner corrects by the measured speed."""
        config, thread_count = self.config, torch.get_num_threads()
        # In millions of characters.
        size = sum(len(line) for lines in self.lines.values() for line in lines) / 1e6
        round_size = size * min(config.sentences_per_round / min(map(len, self.lines.values())), 1)
        stages = [
            Stage("words", "word lists", self._save_word_lists, size / 2),
            Stage("language models", "language models", self._estimate_language_models, size / 2),
        ]
        if not config.vectors:
            seconds = max(min(40 * size, 90), size) / thread_count
            stages.append(Stage("vectors", "word vectors", self._train_vectors, seconds))
        stages.append(
            Stage("phrase table", "phrase table", self._induce_table, 15 + 3 * min(size, 30))
        )
        if config.tune_weights:
            stages.append(Stage(_TUNING_KEY, "tuning", self._tune_weights, 15 / thread_count))
        for number in range(1, config.rounds + 1):
            key, seconds = f"back-translation {number}", round_size * (4 + 8 / thread_count)
            stages.append(Stage(key, key, partial(self._back_translate, number), seconds))
        return stages

    def _get_weights(self, table: str) -> dict[str, list[float]]:
        """Only the induced table is tuned; the extracted ones do best with the defaults."""
        weights = {language: [*DEFAULT_WEIGHTS] for language in self.languages}
        is_induced = table == _TABLE_FILE.format(0)
        return self.runner.get_result(_TUNING_KEY, weights) if is_induced else weights

    def _save_system(self, table: str) -> PhraseBasedTranslator:
        """Makes `table` the one in use. Weights that the user has edited are kept."""
        weights = self._get_weights(table)
        if (self.directory / SMT_MANIFEST_FILE).exists():
            saved_system = PhraseBasedTranslator.open(self.directory)
            if saved_system.table == table:
                return saved_system
            if saved_system.weights != self._get_weights(saved_system.table):
                weights = saved_system.weights
        system = PhraseBasedTranslator(self.directory, self.languages, table, weights)
        system.save()
        return system

    @cached_property
    def _corpora(self) -> dict[str, MonolingualData]:
        paths = {
            language: get_vocabulary_path(self.directory, language) for language in self.languages
        }
        if all(path.exists() for path in paths.values()):
            splitters = {
                language: WordVocabulary.load(path).split for language, path in paths.items()
            }
        else:
            unsegmented = [name for name, lines in self.lines.items() if is_unsegmented(lines)]
            splitters = select_word_splitters(self.lines, unsegmented)
        return {name: MonolingualData(self.lines[name], splitters[name]) for name in self.languages}

    def _save_word_lists(self) -> None:
        for language, corpus in self._corpora.items():
            with atomic_write(get_vocabulary_path(self.directory, language)) as path:
                corpus.vocabulary.save(path)

    def _estimate_language_models(self) -> None:
        for language, corpus in self._corpora.items():
            if language in self.config.language_models:
                model = read_arpa(self.config.language_models[language], corpus.vocabulary.ids)
            else:
                sentences, vocab_size = (
                    corpus.get_language_model_sentences(),
                    len(corpus.vocabulary.forms),
                )
                model = language_model.estimate_language_model(
                    sentences, vocab_size, self.config.order, _MIN_PRUNED_ORDER
                )
            with atomic_write(get_language_model_path(self.directory, language)) as path:
                model.save(path)

    def _get_vectors_path(self, language: str) -> Path:
        return self.config.vectors.get(language) or self.directory / f"{language}.vec"

    def _train_vectors(self) -> None:
        texts = [corpus.text for corpus in self._corpora.values()]
        spaces = train_vectors(texts, SkipgramConfig(phrases=self.config.max_phrases))
        for language, space in zip(self.languages, spaces, strict=True):
            with atomic_write(self._get_vectors_path(language)) as path:
                write_word_vectors(path, space.words, space.vectors)

    def _load_vectors(self, language: str) -> WordVectors:
        entries = read_word_vectors(self._get_vectors_path(language), _MAX_VECTOR_COUNT)
        return self._corpora[language].restrict_vectors(WordVectors.from_ranked_words(*entries))

    def _induce_table(self) -> str:
        source, target = self._corpora.values()
        source_space, target_space = build_cross_lingual_spaces(
            [source.text, target.text],
            [*map(self._load_vectors, self.languages)],
            orient_dictionary(self.dictionary, source.text.counts, target.text.counts),
        )
        table = induce_table(
            source.build_phrase_vectors(source_space, target),
            target.build_phrase_vectors(target_space, source),
            cpu=self.config.cpu,
        )
        logger.info("%s phrase pairs", f"{len(table.pairs):,}")
        return self._save_table(table, 0)

    def _tune_weights(self) -> dict[str, list[float]]:
        table = _TABLE_FILE.format(0)
        weights = self._get_weights(table)
        system = PhraseBasedTranslator(self.directory, self.languages, table, weights)
        sentences = {
            language: corpus.get_tuning_sentences() for language, corpus in self._corpora.items()
        }
        for source, target in system.directions:
            back_translations = system.get_decoder(target, source).translate(
                sentences[target], weights[source]
            )
            weights[target] = tune_weights(
                system.get_decoder(source, target),
                weights[target],
                sentences[source],
                sentences[target],
                back_translations,
            )
        return weights

    def _back_translate(self, round_number: int) -> str:
        system = self._save_system(_TABLE_FILE.format(round_number - 1))
        originals, translations = [], []
        for source, target in system.directions:
            sample = self._corpora[source].sample_sentences(
                self.config.sentences_per_round, round_number
            )
            decoder, weights = system.get_decoder(source, target), system.weights[target]
            originals.append(sample)
            translations.append(decoder.translate(sample, weights, BACK_TRANSLATION_BEAM))
        sources, targets = originals[0] + translations[1], translations[0] + originals[1]
        alignments, _ = align_words([*zip(sources, targets, strict=True)], quickly=True)
        table = extract_table(
            FlatText.from_sentences(sources),
            FlatText.from_sentences(targets),
            alignments,
            len(originals[0]),
        )
        induced_table = PhraseTable.load(self.directory / _TABLE_FILE.format(0))
        return self._save_table(table.add_backoff_entries(induced_table), round_number)

    def _save_table(self, table: PhraseTable, round_number: int) -> str:
        with atomic_write(self.directory / _TABLE_FILE.format(round_number)) as path:
            table.save(path)
        return path.name
