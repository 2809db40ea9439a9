"""Selects the better engine of a run directory: its neural model or its phrase-based system.

Whoever opens the directory compares the engines as they are then, so no interruption can leave
an outdated choice. The scores are cached under the engines' fingerprints.
"""

import hashlib
import json
import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from fairseq_umt.checkpoints.checkpoint import Checkpoint, find_run_checkpoint
from fairseq_umt.data.corpus import Corpus
from fairseq_umt.data.dataset import MANIFEST_FILE, PreparedDataset
from fairseq_umt.errors import InputError
from fairseq_umt.generation.frontend import DocumentTranslator
from fairseq_umt.generation.neural import NeuralTranslator
from fairseq_umt.generation.protocol import Translator
from fairseq_umt.generation.validation_set import (
    ValidationSet,
    blank_failed_round_trips,
    compute_validation_score,
    open_validation_sets,
)
from fairseq_umt.ops.back_translation import build_back_translation_batch, compute_unigram_costs
from fairseq_umt.smt.translator import SMT_MANIFEST_FILE, PhraseBasedTranslator
from fairseq_umt.storage.atomic import atomic_write
from fairseq_umt.storage.run_state import check_state_format

logger = logging.getLogger(__name__)

DATA_DIRECTORY, SMT_DIRECTORY = "data", "smt"  # in a run directory
# Records that the phrase-based system won. It decides only if the dataset has been removed.
PREFERENCE_FILE = Path(SMT_DIRECTORY, "preferred")
_CACHE_FILE = ".engine-scores.json"
_MAX_SENTENCE_COUNT = 500  # of each direction


def select_phrase_based_system(
    path: Path, *, cpu: bool = False, precision: str = "auto"
) -> Path | None:
    """Returns the `smt` directory that translates for the model `path`, or None if it is neural."""
    check_state_format(path)
    if (path / SMT_MANIFEST_FILE).is_file():
        return path
    if not (path / SMT_DIRECTORY / SMT_MANIFEST_FILE).is_file():
        return None
    if not (path / DATA_DIRECTORY / MANIFEST_FILE).is_file():
        is_preferred = (path / PREFERENCE_FILE).is_file()
    elif find_run_checkpoint(path):
        neural_score = score_neural_model(path, cpu=cpu, precision=precision)
        is_preferred = score_phrase_based_system(path) > neural_score
    else:
        is_preferred = True
    return path / SMT_DIRECTORY if is_preferred else None


def score_neural_model(run_directory: Path, *, cpu: bool = False, precision: str = "auto") -> float:
    """Returns the validation score of the run's current checkpoint."""
    checkpoint = Checkpoint.open(run_directory)
    return _get_cached_score(
        run_directory,
        "neural",
        checkpoint.fingerprint,
        lambda: NeuralTranslator(checkpoint.path, cpu=cpu, precision=precision),
    )


def score_phrase_based_system(run_directory: Path) -> float:
    """Returns the validation score of the run's current phrase table and weights."""
    directory = run_directory / SMT_DIRECTORY
    fingerprint = hashlib.sha256((directory / SMT_MANIFEST_FILE).read_bytes()).hexdigest()
    return _get_cached_score(
        run_directory, "phrase-based", fingerprint, lambda: PhraseBasedTranslator.open(directory)
    )


def _get_cached_score(
    run_directory: Path, name: str, fingerprint: str, open_engine: Callable[[], Translator]
) -> float:
    cache = {}
    with suppress(OSError, ValueError, KeyError, TypeError):
        cache = dict(json.loads((run_directory / _CACHE_FILE).read_bytes()))
        if cache[name]["fingerprint"] == fingerprint:
            return float(cache[name]["score"])
    logger.info("%s: validating the %s translator", run_directory, name)
    dataset = PreparedDataset.open(run_directory / DATA_DIRECTORY)
    score = score_translator(DocumentTranslator(open_engine()), dataset)
    cache[name] = {"fingerprint": fingerprint, "score": score}
    # The directory may be read-only, or another command may be writing the cache.
    with suppress(OSError, InputError), atomic_write(run_directory / _CACHE_FILE) as path:
        path.write_text(json.dumps(cache, indent=1))
    return score


def score_translator(translator: DocumentTranslator, dataset: PreparedDataset) -> float:
    """Returns the validation score of `translator` on the references, or else on round trips."""
    languages = sorted(key.languages[0] for key in dataset.find_corpora("train", 1))
    statistics = []
    for validation_set in open_validation_sets(dataset, languages):
        source, target = validation_set.source_language, validation_set.target_language
        corpus = validation_set.source or validation_set.target
        indices = np.random.default_rng(0).permutation(len(corpus))[:_MAX_SENTENCE_COUNT]
        lines = [*map(dataset.vocabulary.decode, corpus.iter_sentences(indices))]
        if validation_set.source:
            hypotheses = translator.translate(lines, source, target)
        else:
            pivots = translator.translate(lines, target, source)
            hypotheses = blank_failed_round_trips(
                translator.translate(pivots, source, target),
                _compute_pivot_statistics(pivots, indices, validation_set, dataset),
            )
        statistics.append(validation_set.compute_statistics(hypotheses, indices.tolist()))
    return compute_validation_score(statistics)


def _compute_pivot_statistics(
    pivots: Sequence[str],
    indices: np.ndarray,
    validation_set: ValidationSet,
    dataset: PreparedDataset,
) -> Tensor:
    """Returns the statistics `[len(pivots), 3]` that training computes for a back-translation."""
    corpus = Corpus.from_sentences(dataset.vocabulary.encode(pivots))
    tokens = torch.from_numpy(corpus.get_padded_batch(np.arange(len(corpus))))
    counts = dataset.get_token_counts(
        [validation_set.target_language, validation_set.source_language]
    )
    return build_back_translation_batch(
        tokens,
        torch.full((len(pivots),), tokens.shape[1]),
        torch.from_numpy(validation_set.target.get_padded_batch(indices)),
        torch.tensor([[0, 1]] * len(pivots)),
        compute_unigram_costs(torch.from_numpy(counts)),
    ).statistics
