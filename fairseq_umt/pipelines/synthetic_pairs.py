"""Synthetic pairs from a phrase-based system that is sized to the duration of a run."""

import logging
import time
from collections.abc import Iterator, Sequence
from itertools import batched
from pathlib import Path

import numpy as np

from fairseq_umt.data.dataset import CorpusKey, PreparedDataset
from fairseq_umt.data.prepare import binarize_corpus
from fairseq_umt.generation.frontend import DocumentTranslator
from fairseq_umt.pipelines.auto_config import AutoConfig
from fairseq_umt.pipelines.dictionary import copy_glossaries
from fairseq_umt.pipelines.progress import Progress
from fairseq_umt.pipelines.run_config import RunConfig
from fairseq_umt.pipelines.runner import open_runner
from fairseq_umt.pipelines.smt import BACK_TRANSLATION_BEAM, SmtConfig, SmtPipeline
from fairseq_umt.pipelines.word_by_word import MAX_PAIR_LENGTH, decode_corpus
from fairseq_umt.smt.translator import PhraseBasedTranslator

logger = logging.getLogger(__name__)

_ROUND_TOKENS_PER_CORE_MINUTE = 25_000  # of each language; three rounds take a tenth of a run
_MAX_TIME_FRACTION_PER_DIRECTION = 0.06  # of the run's duration
_LINES_PER_BATCH = 2000
_MIN_CORE_MINUTES_FOR_PHRASE_VECTORS = 20


def add_phrase_based_pairs(
    dataset: PreparedDataset,
    run_config: RunConfig,
    auto_config: AutoConfig,
    max_corpus_tokens: int,
    smt_directory: Path,
    progress: Progress,
) -> None:
    """Builds a system, and adds its translations of the monolingual corpora to `dataset`."""
    core_minutes = auto_config.smt_core_minutes
    keys = {key.languages[0]: key for key in dataset.find_corpora("train", 1)}
    mean_length = np.mean([dataset.open_corpus(key).lengths.mean() for key in keys.values()])
    has_phrase_vectors = core_minutes >= _MIN_CORE_MINUTES_FOR_PHRASE_VECTORS
    config = SmtConfig(
        dictionary=run_config.dictionary,
        max_phrases=SmtConfig.max_phrases if has_phrase_vectors else 0,
        sentences_per_round=int(
            max(_ROUND_TOKENS_PER_CORE_MINUTE * core_minutes / mean_length, 1000)
        ),
        cpu=run_config.cpu,
    )
    lines = {
        name: decode_corpus(dataset, key, name, max_corpus_tokens) for name, key in keys.items()
    }
    with open_runner(smt_directory, config.build_identity(), progress) as runner:
        copy_glossaries(smt_directory.parent, smt_directory)
        system = SmtPipeline(lines, config, runner).build_system()
    translator: DocumentTranslator | PhraseBasedTranslator = system
    if run_config.dictionary:  # the front end is slower, and needed only to enforce the terms
        translator = DocumentTranslator(system, glossary_directory=smt_directory)
    timeout = _MAX_TIME_FRACTION_PER_DIRECTION * 60 * auto_config.minutes
    for source, target in system.directions:
        logger.info("translating the %s text into %s", source, target)
        pairs = _back_translate(translator, lines[source], source, target, timeout)
        binarize_corpus(dataset, CorpusKey("synthetic", (target, source)), pairs, MAX_PAIR_LENGTH)
    dataset.save_manifest()


def _back_translate(
    translator: DocumentTranslator | PhraseBasedTranslator,
    lines: Sequence[str],
    source: str,
    target: str,
    timeout: float,
) -> Iterator[tuple[str, str]]:
    """Yields (translation, line) pairs, and stops after the batch that exceeds `timeout`."""
    deadline = time.monotonic() + timeout
    for batch in batched(lines, _LINES_PER_BATCH):
        translations = translator.translate(batch, source, target, BACK_TRANSLATION_BEAM.beam_size)
        yield from zip(translations, batch, strict=True)
        if time.monotonic() > deadline:
            return
