"""The `run` pipeline: from raw text to a translator, within a time limit."""

import logging
import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from itertools import combinations
from pathlib import Path
from typing import Any

from fairseq_umt.data.dataset import MANIFEST_FILE, CorpusKey, PreparedDataset
from fairseq_umt.data.prepare import binarize_corpus, format_line_counts, prepare_dataset
from fairseq_umt.data.vocabulary_learning import DEFAULT_MAX_VOCAB_SIZE, VocabularyConfig
from fairseq_umt.embeddings.word.mapper import MappingError
from fairseq_umt.generation.selection import (
    DATA_DIRECTORY,
    SMT_DIRECTORY,
    score_phrase_based_system,
)
from fairseq_umt.mining.config import MiningConfig
from fairseq_umt.mining.corpus import MiningCorpus, write_pairs
from fairseq_umt.ops.device import select_device
from fairseq_umt.pipelines.auto_config import (
    AutoConfig,
    choose_auto_config,
    get_world_size,
    predict_auto_config,
)
from fairseq_umt.pipelines.dictionary import copy_glossaries, store_dictionary
from fairseq_umt.pipelines.run_config import RunConfig
from fairseq_umt.pipelines.runner import Stage, StageRunner, open_runner
from fairseq_umt.pipelines.selection import select_translator
from fairseq_umt.pipelines.self_mining import mine_training_pairs
from fairseq_umt.pipelines.synthetic_pairs import add_phrase_based_pairs
from fairseq_umt.pipelines.training import TRAINER_OVERHEAD_SECONDS, TrainingConfig, train_model
from fairseq_umt.pipelines.word_by_word import (
    DEFAULT_MAX_TOKENS,
    add_word_by_word_pairs,
    decode_corpus,
)
from fairseq_umt.smt.translator import SMT_MANIFEST_FILE

logger = logging.getLogger(__name__)

# Stage keys in the state file. Those of the second group also name the stages' directories.
_AUTO_CONFIG_KEY, _SYNTHETIC_PAIRS_KEY = "sizing", "word-by-word"
_SMT_SCORE_KEY, _MINING_KEY = "phrase-based score", "mining"
_PRETRAINING_KEY, _SYNTHETIC_TRAINING_KEY = "pretraining", "warm-up"
_BEFORE_MINING_KEY = "before-mining"
_FINAL_DIRECTORY = "checkpoints"

_MAX_LENGTH = 128
_MAX_CPU_VOCAB_SIZE = 8000  # the output layer would otherwise take most of the time
_MAPPED_TOKENS_PER_MINUTE, _MIN_MAPPED_TOKENS = 250_000, 2_000_000
# Back-translation fails unless the decoder has already learned to attend to its source.
_MIN_SYNTHETIC_UPDATES, _MAX_SYNTHETIC_TIME_FRACTION = 700, 0.6
_SELECTION_TIME_FRACTION = 0.02  # of the last stage, left for comparing the engines
_MIN_BATCH_TOKENS = 384
_CHECKPOINTS_PER_STAGE = 5
_MIN_SAVE_INTERVAL_SECONDS, _MAX_SAVE_INTERVAL_SECONDS = 30, 900


def train_translator(config: RunConfig, output_directory: Path) -> Path:
    """Starts or resumes a run in `output_directory`. Returns the path of its best translator."""
    config.validate()
    with open_runner(output_directory, config.build_identity()) as runner:
        if config.dictionary:
            store_dictionary(config.dictionary, config.texts, runner)
        pipeline = _RunPipeline(config, runner)
        runner.run_stages(pipeline.plan_stages)
        if pipeline.is_hybrid:
            return select_translator(output_directory, config.cpu, config.precision)
        return output_directory / _FINAL_DIRECTORY / "checkpoint_best.pt"


class _RunPipeline:
    def __init__(self, config: RunConfig, runner: StageRunner) -> None:
        self.config, self.runner, self.directory = config, runner, runner.directory
        self.device = select_device(config.cpu)

    @cached_property
    def dataset(self) -> PreparedDataset:
        return PreparedDataset.open(self.directory / DATA_DIRECTORY)

    @property
    def auto_config(self) -> AutoConfig:
        state = self.runner.get_result(_AUTO_CONFIG_KEY)
        return AutoConfig.from_state(state) if state else predict_auto_config(self.config)

    @property
    def minutes(self) -> float:
        return self.config.minutes or self.auto_config.minutes

    @property
    def is_hybrid(self) -> bool:
        """Whether the run has a phrase-based system, or is still expected to build one."""
        if self.runner.get_result(_SYNTHETIC_PAIRS_KEY) is None:
            return self.auto_config.smt_core_minutes > 0
        return (self.directory / SMT_DIRECTORY / SMT_MANIFEST_FILE).exists()

    @property
    def max_corpus_tokens(self) -> int:
        """Of each language, for the stages that do not train the model."""
        token_count = round(_MAPPED_TOKENS_PER_MINUTE * self.auto_config.minutes)
        return min(max(token_count, _MIN_MAPPED_TOKENS), DEFAULT_MAX_TOKENS)

    def plan_stages(self) -> list[Stage]:
        """Lists the stages, assuming that the word mapping succeeds until it has been tried."""
        config, runner = self.config, self.runner
        preparation_seconds = 10 if config.minutes else math.inf
        stages = [Stage(_AUTO_CONFIG_KEY, "data preparation", self._prepare, preparation_seconds)]
        pretrained: Path | None = None

        def get_seconds_left() -> float:
            return max(60 * self.minutes - sum(map(runner.get_seconds, stages)), 1)

        def add_training(
            key: str, title: str, fraction: float, train: Callable[[float, Path | None], None]
        ) -> None:
            """Gives a stage a fraction of the time left. The next one starts from its model."""
            nonlocal pretrained
            seconds = max(fraction * get_seconds_left() - TRAINER_OVERHEAD_SECONDS, 1)
            function = partial(train, seconds, pretrained)
            stages.append(Stage(key, title, function, seconds + TRAINER_OVERHEAD_SECONDS, seconds))
            pretrained = self.directory / key / "checkpoint_last.pt"

        is_multilingual, is_mapped = config.monolingual_language_count > 1, False
        if is_multilingual and config.word_by_word:
            stages.append(Stage(_SYNTHETIC_PAIRS_KEY, "synthetic pairs", self._add_pairs, 60))
            is_mapped = runner.get_result(_SYNTHETIC_PAIRS_KEY, True)
        if self.is_hybrid:
            stages.append(Stage(_SMT_SCORE_KEY, "phrase-based validation", self._score_smt, 10))
        has_pairs = is_mapped or config.has_parallel_text
        if config.pretrain or (is_multilingual and not is_mapped):
            fraction = 0.2 if has_pairs else 0.45
            add_training(_PRETRAINING_KEY, "masked-LM pretraining", fraction, self._pretrain)
        if has_pairs:
            seconds = _MIN_SYNTHETIC_UPDATES / self.auto_config.updates_per_second
            min_fraction = (seconds + TRAINER_OVERHEAD_SECONDS) / get_seconds_left()
            fraction = 0.35 if self.is_hybrid else 0.2
            fraction = min(max(fraction, min_fraction), _MAX_SYNTHETIC_TIME_FRACTION)
            add_training(
                _SYNTHETIC_TRAINING_KEY, "warm-up on pairs", fraction, self._train_on_pairs
            )
        # Without pairs, only denoising teaches the decoder to attend to its source.
        denoising_fraction = 0.1 if has_pairs else 0.5
        if config.mined_fraction:
            train = partial(self._back_translate, _BEFORE_MINING_KEY, denoising_fraction)
            add_training(_BEFORE_MINING_KEY, "back-translation before mining", 0.5, train)
            stages.append(Stage(_MINING_KEY, "mining", self._mine, 10))
            denoising_fraction = 0
        # The key includes the duration, so that a finished run can be extended.
        key = f"back-translation for {self.minutes:g} minutes"
        train = partial(self._back_translate, _FINAL_DIRECTORY, denoising_fraction)
        fraction = 1 - _SELECTION_TIME_FRACTION if self.is_hybrid else 1
        add_training(key, "back-translation", fraction, train)
        return stages

    def _prepare(self) -> dict[str, Any]:
        is_cpu = self.device.type == "cpu"
        if not (self.directory / DATA_DIRECTORY / MANIFEST_FILE).exists():
            max_vocab_size = _MAX_CPU_VOCAB_SIZE if is_cpu else DEFAULT_MAX_VOCAB_SIZE
            vocabulary = VocabularyConfig(self.config.vocab_size, max_size=max_vocab_size)
            _, report = prepare_dataset(
                self.config.texts, self.directory / DATA_DIRECTORY, _MAX_LENGTH, vocabulary
            )
            for corpus_key, line_counts in report.items():
                logger.info("%s: %s", corpus_key, format_line_counts(line_counts))
        chosen = choose_auto_config(self.config, self.dataset, self.device)
        device_name = "CPU" if is_cpu else "GPU"
        logger.info("%s on the %s for %g minutes", chosen.arch, device_name, chosen.minutes)
        return chosen.to_state()

    def _add_pairs(self) -> bool:
        """Adds synthetic pairs to the dataset. Returns False if the word mapping failed."""
        if self.dataset.find_corpora("synthetic", 2):  # interrupted before the stage was recorded
            return True
        try:
            if self.auto_config.smt_core_minutes:
                try:
                    add_phrase_based_pairs(
                        self.dataset,
                        self.config,
                        self.auto_config,
                        self.max_corpus_tokens,
                        self.directory / SMT_DIRECTORY,
                        self.runner.progress,
                    )
                    return True
                except MappingError:
                    # With a dictionary, word-by-word translation can do without a mapping.
                    if not self.config.dictionary:
                        raise
            add_word_by_word_pairs(self.dataset, self.config.dictionary, self.max_corpus_tokens)
        except MappingError as error:
            logger.warning(
                "warning: %s. Falling back to masked-LM pretraining, "
                "which needs more time and text.",
                error,
            )
            return False
        return True

    def _score_smt(self) -> float:
        score = score_phrase_based_system(self.directory)
        logger.info("validation score: phrase-based system %.1f", score)
        return score

    def _mine(self) -> None:
        config, dataset, directory = self.config, self.dataset, self.directory / "mined"
        corpora = {
            language: MiningCorpus.from_lines(
                dataset.path, decode_corpus(dataset, key, language, self.max_corpus_tokens)
            )
            for key in dataset.find_corpora("train", 1)
            for language in key.languages
        }
        model = self.directory / _BEFORE_MINING_KEY / "checkpoint_last.pt"
        for languages in combinations(sorted(corpora), 2):
            source, target = (corpora[language] for language in languages)
            settings = MiningConfig(
                model, languages=languages, cpu=config.cpu, precision=config.precision
            )
            _, pairs = mine_training_pairs(
                [source, target],
                settings,
                "intersection",
                config.mined_fraction or 0,
                directory / ".shards",
            )
            write_pairs(pairs, [source, target], table=directory / f"{'-'.join(languages)}.tsv")
            rows = (
                (source.sentences[pair.source], target.sentences[pair.target]) for pair in pairs
            )
            binarize_corpus(dataset, CorpusKey("mined", languages), rows, None)
            logger.info("mined %s pairs of %s and %s", f"{len(pairs):,}", *languages)
        dataset.save_manifest()

    def _pretrain(self, seconds: float, pretrained: Path | None) -> None:
        config = replace(
            self._build_training_config(seconds, pretrained, batch_scale=2),
            task="xlm_pretrain",
            # A short run learns faster with these than with the task's defaults.
            mask_probability=0.25,
            tokens_per_sample=64,
            validate=True,
        )
        self._train(_PRETRAINING_KEY, config)

    def _train_on_pairs(self, seconds: float, pretrained: Path | None) -> None:
        config = replace(
            self._build_training_config(seconds, pretrained),
            objective_weights={"denoising": 0, "back-translation": 0, "synthetic": 1},
            input_noise=not self.is_hybrid,
            decay_learning_rate=False,
        )
        self._train(_SYNTHETIC_TRAINING_KEY, config)

    def _back_translate(
        self, name: str, denoising_fraction: float, seconds: float, pretrained: Path | None
    ) -> None:
        weights: dict[str, float | str]
        if self.is_hybrid:
            # On its own back-translations alone, the model falls below the phrase-based system.
            weights = {"synthetic": 1, "denoising": 0}
        else:
            updates = round(denoising_fraction * seconds * self.auto_config.updates_per_second)
            weights = {"denoising": f"0:1,{max(updates, 1)}:0"}
        config = replace(
            self._build_training_config(seconds, pretrained, 0.5 if self.is_hybrid else 1),
            objective_weights=weights,
            synthetic_updates=0,
            input_noise=not self.is_hybrid,
            validate=name == _FINAL_DIRECTORY,
        )
        copy_glossaries(self.directory, self.directory / name)
        self._train(name, config)

    def _build_training_config(
        self, seconds: float, pretrained: Path | None, batch_scale: float = 1
    ) -> TrainingConfig:
        auto_config = self.auto_config
        save_interval_seconds = min(
            max(seconds / _CHECKPOINTS_PER_STAGE, _MIN_SAVE_INTERVAL_SECONDS),
            _MAX_SAVE_INTERVAL_SECONDS,
        )
        needs_dropout = auto_config.needs_dropout(self.dataset, self.minutes, self.device)
        return TrainingConfig(
            task="unsupervised_translation",
            arch=auto_config.arch,
            pretrained=pretrained,
            max_seconds=seconds,
            max_tokens=max(round(batch_scale * auto_config.max_tokens), _MIN_BATCH_TOKENS),
            warmup_updates=min(round(seconds * auto_config.updates_per_second / 10) + 1, 500),
            dropout=None if needs_dropout else 0,
            save_interval_updates=max(
                round(save_interval_seconds * auto_config.updates_per_second), 1
            ),
            world_size=get_world_size(self.device),
            seed=self.config.seed,
            cpu=self.config.cpu,
            precision=self.config.precision,
        )

    def _train(self, name: str, config: TrainingConfig) -> None:
        train_model(self.dataset.path, self.directory / name, config, self.runner.progress)
