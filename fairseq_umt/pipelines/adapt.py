"""The `adapt` pipeline: fine-tunes a multilingual encoder for mining between two corpora."""

import logging
import math
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path

import torch

from fairseq_umt.checkpoints.checkpoint import Checkpoint, MiningDefaults
from fairseq_umt.checkpoints.converters.encoder_decoder import DEFAULT_LANGUAGE_NAMES
from fairseq_umt.checkpoints.loading import open_model
from fairseq_umt.checkpoints.trimming import can_trim, restore_vocabulary, trim_vocabulary
from fairseq_umt.data.prepare import RawText, prepare_dataset
from fairseq_umt.embeddings.sentence.pooling import select_layer
from fairseq_umt.errors import InputError
from fairseq_umt.mining.config import MiningConfig
from fairseq_umt.mining.corpus import MiningCorpus, write_pairs
from fairseq_umt.ops.device import select_device
from fairseq_umt.pipelines.runner import (
    Stage,
    StageRunner,
    hash_corpus_file,
    hash_texts,
    open_runner,
)
from fairseq_umt.pipelines.self_mining import LENGTH_PENALTY, mine_training_pairs
from fairseq_umt.pipelines.training import TRAINER_OVERHEAD_SECONDS, TrainingConfig, train_model
from fairseq_umt.storage.atomic import atomic_write
from fairseq_umt.text.corpus_reader import CorpusFile

logger = logging.getLogger(__name__)

_COVERAGE_PENALTY = 0.5
_MAX_LENGTH = 128
_BATCH_TOKENS = 1024  # for each language and objective
_MAX_EPOCHS = 3  # over a round's mined pairs, some of which are wrong
_LEARNING_RATE_TIMES_EMBED_DIM = 0.03
_TRIMMING_KEY = "start"  # the first stage's key and directory
# Rough throughputs, for the first estimate of the time left.
_FLOPS_PER_CPU_THREAD, _FLOPS_PER_GPU = 4e10, 2e13


@dataclass(frozen=True)
class AdaptConfig:
    """The flags of `adapt`."""

    model: str
    layer: int | None = None
    languages: Sequence[str] | None = None  # of the two corpora
    mlm_updates: int = 0
    tlm_updates: int = 0
    rounds: int = 1
    round_updates: int = 60
    mined_fraction: float = 0.02  # of the smaller corpus
    seed: int = 1
    cpu: bool = False
    precision: str = "auto"


def adapt_encoder(
    corpora: Sequence[MiningCorpus],
    texts: Sequence[RawText],
    config: AdaptConfig,
    output_directory: Path,
) -> Path:
    """Starts or resumes adapting to two `corpora`, and returns the path of the new encoder.

    `texts` are additional monolingual or parallel training data.
    """
    if config.tlm_updates and not any(len(text.files) == 2 for text in texts):
        raise InputError("--tlm-updates needs --synthetic or --parallel pairs")
    model = open_model(config.model)
    identity = {
        "--model": model.fingerprint,
        "--layer": config.layer,
        "--languages": config.languages and list(config.languages),
        "--mlm-updates": config.mlm_updates,
        "--tlm-updates": config.tlm_updates,
        "--round-updates": config.round_updates,
        "--mined-share": config.mined_fraction,
        "--seed": config.seed,
        **hash_corpus_file("source pile", corpora[0].file or CorpusFile(corpora[0].path)),
        **hash_corpus_file("target pile", corpora[1].file or CorpusFile(corpora[1].path)),
        **hash_texts(texts),
    }
    with open_runner(output_directory, identity) as runner:
        model = _resolve_sentence_head(model, config, runner.directory)
        return _AdaptPipeline(model, corpora, texts, config, runner).build_encoder()


def _resolve_sentence_head(model: Checkpoint, config: AdaptConfig, directory: Path) -> Checkpoint:
    """Drops a sentence-transformers model's head if the stages train a mean-pooled layer."""
    if not model.metadata.sentence_head:
        return model
    trimmed_path = directory / _TRIMMING_KEY / "model.pt"
    if config.layer is not None:
        cause = f"--layer is {config.layer}"
    elif trimmed_path.is_file() and not Checkpoint.open(trimmed_path).metadata.sentence_head:
        cause = f"{directory} was started without them"
    else:
        return model
    logger.warning(
        "%s: its sentence-transformers modules are replaced by a mean-pooled layer, because %s",
        config.model,
        cause,
    )
    return replace(model, metadata=replace(model.metadata, sentence_head=None))


class _AdaptPipeline:
    def __init__(
        self,
        model: Checkpoint,
        corpora: Sequence[MiningCorpus],
        texts: Sequence[RawText],
        config: AdaptConfig,
        runner: StageRunner,
    ) -> None:
        self.model, self.corpora, self.texts = model, corpora, texts
        self.config, self.runner, self.directory = config, runner, runner.directory
        self.layer = select_layer(model.metadata.config, config.layer)
        self.pooled_layer: int | None = self.layer  # None selects the sentence head
        if model.metadata.sentence_head:
            self.layer, self.pooled_layer = model.metadata.config.encoder_layers, None
        self.languages = config.languages or DEFAULT_LANGUAGE_NAMES
        self.corpus_paths = [
            self.directory / _TRIMMING_KEY / f"{name}.txt" for name in DEFAULT_LANGUAGE_NAMES
        ]
        if model.metadata.separate_source_vocabulary:
            raise InputError(f"--model must be a multilingual encoder, which {config.model} is not")
        if not self.layer:
            raise InputError(f"--layer must be above 0 for adapting {config.model}, not 0")
        if model.metadata.config.num_languages and not config.languages:
            raise InputError(
                f"{config.model}: has language embeddings; give the corpora's languages as --langs"
            )
        if len(set(self.languages)) < 2:
            raise InputError(
                f"--langs must name two different languages, not {' '.join(self.languages)}"
            )

    def build_encoder(self) -> Path:
        """Runs the unfinished stages, and saves the last model with its full vocabulary."""
        stages = self._plan_stages()
        self.runner.run_stages(lambda: stages)
        model = restore_vocabulary(Checkpoint.open(self.directory / stages[-1].key), self.model)
        defaults = MiningDefaults(self.pooled_layer, True, LENGTH_PENALTY, _COVERAGE_PENALTY)
        with atomic_write(self.directory / "model.pt") as path:
            replace(model, metadata=replace(model.metadata, mining=defaults)).write(path)
        return self.directory / "model.pt"

    def _plan_stages(self) -> list[Stage]:
        config, architecture = self.config, self.model.metadata.config
        is_cpu = select_device(config.cpu).type == "cpu"
        flops = _FLOPS_PER_CPU_THREAD * torch.get_num_threads() if is_cpu else _FLOPS_PER_GPU
        # Of one token's forward pass through one layer; a training step costs three such passes.
        layer_seconds = 24 * architecture.embed_dim**2 / flops
        update_seconds = 3 * 2 * _BATCH_TOKENS * architecture.encoder_layers * layer_seconds
        token_count = sum(len(line) for corpus in self.corpora for line in corpus.sentences) / 4
        stages = [Stage(_TRIMMING_KEY, "vocabulary trimming", self._trim_vocabulary, 5)]

        def add_training(
            key: str, title: str, train: Callable[[Path, Path], None], seconds: float
        ) -> None:
            """The stage starts from the previous stage's model."""
            function = partial(train, self.directory / stages[-1].key, self.directory / key)
            stages.append(Stage(key, title, function, seconds + TRAINER_OVERHEAD_SECONDS))

        for objective, title, updates in (
            ("mlm", "masked-LM training", config.mlm_updates),
            ("tlm", "translation-LM training", config.tlm_updates),
        ):
            if updates:
                train = partial(self._train_language_model, objective, updates)
                add_training(objective, title, train, updates * update_seconds)
        seconds = token_count * self.layer * layer_seconds + config.round_updates * update_seconds
        for number in range(1, config.rounds + 1):
            add_training(f"round-{number}", f"self-training {number}", self._self_train, seconds)
        return stages

    def _trim_vocabulary(self) -> None:
        """Most parameters of a public encoder embed other languages' subwords, so those go."""
        model = self.model
        if can_trim(model):
            lines = (line for text in self.texts for row in text.read_rows() for line in row)
            model = trim_vocabulary(
                model, chain(lines, *(corpus.raw_sentences for corpus in self.corpora))
            )
        _discard_interrupted_stage(self.directory / _TRIMMING_KEY)
        model.save(self.directory / _TRIMMING_KEY)
        for corpus, path in zip(self.corpora, self.corpus_paths, strict=True):
            path.write_bytes(
                "".join(f"{line}\n" for line in corpus.index_unique_sentences()).encode()
            )

    def _train_language_model(
        self, objective: str, updates: int, pretrained: Path, directory: Path
    ) -> None:
        _discard_interrupted_stage(directory)
        self._train(objective, updates, [], pretrained, directory)

    def _self_train(self, pretrained: Path, directory: Path) -> None:
        _discard_interrupted_stage(directory)
        config = self.config
        settings = MiningConfig(
            pretrained,
            languages=self.languages,
            layer=self.pooled_layer,
            cpu=config.cpu,
            precision=config.precision,
        )
        shard_directory = self.directory / f".{directory.name}.shards"
        candidates, pairs = mine_training_pairs(
            self.corpora, settings, "max", config.mined_fraction, shard_directory, min_count=2
        )
        write_pairs(candidates, self.corpora, table=directory / "pairs.tsv")
        if not pairs:
            raise InputError(
                f"all {len(candidates)} mined pairs are copies; "
                "SRC and TGT must be in two different languages"
            )
        paths = [directory / f"mined.{name}" for name in DEFAULT_LANGUAGE_NAMES]
        write_pairs(pairs, self.corpora, aligned=paths)
        files = [CorpusFile(path, "plain") for path in paths]
        mined_text = RawText("train", dict(zip(self.languages, files, strict=True)))
        self._train("contrastive", config.round_updates, [mined_text], pretrained, directory)

    def _train(
        self,
        objective: str,
        updates: int,
        mined_texts: Sequence[RawText],
        pretrained: Path,
        directory: Path,
    ) -> None:
        metadata = Checkpoint.open(pretrained).metadata
        monolingual_texts = [
            RawText("train", {language: CorpusFile(path, "plain")})
            for language, path in zip(self.languages, self.corpus_paths, strict=True)
        ]
        texts = [*monolingual_texts, *self.texts, *mined_texts]
        max_length = min(_MAX_LENGTH, metadata.config.max_source_length - 1)
        dataset, _ = prepare_dataset(texts, directory / "data", max_length, metadata.vocabulary)
        # Other languages share the embeddings, so only masked-LM training may change them.
        frozen_modules = [] if objective == "mlm" else ["embeddings"]
        if objective == "contrastive":
            keys = dataset.find_corpora("train", 2) + dataset.find_corpora("synthetic", 2)
            token_count = sum(len(dataset.open_corpus(key).tokens) for key in keys)
            updates = min(updates, math.ceil(_MAX_EPOCHS * token_count / _BATCH_TOKENS))
            unused_layers = range(self.layer, metadata.config.encoder_layers)
            frozen_modules += [f"encoder.{index}" for index in unused_layers]
        config = TrainingConfig(
            task="xlm_pretrain",
            arch="umt",
            pretrained=pretrained,
            objective_weights={"mlm": 0, "tlm": 0, "contrastive": 0, objective: 1},
            frozen_modules=frozen_modules,
            matching_layer=self.pooled_layer,
            tokens_per_sample=_MAX_LENGTH,
            max_tokens=_BATCH_TOKENS,
            max_updates=updates,
            warmup_updates=updates // 15,
            learning_rate=float(
                f"{_LEARNING_RATE_TIMES_EMBED_DIM / metadata.config.embed_dim:.2g}"
            ),
            log_interval=10,
            seed=self.config.seed,
            cpu=self.config.cpu,
            precision=self.config.precision,
        )
        train_model(dataset.path, directory, config, self.runner.progress)


def _discard_interrupted_stage(directory: Path) -> None:
    """These stages are short, so an interrupted one restarts from its beginning."""
    shutil.rmtree(directory, ignore_errors=True)
