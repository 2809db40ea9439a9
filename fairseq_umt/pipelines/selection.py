"""Reports and records which engine a finished run translates with."""

import logging
from pathlib import Path

from fairseq_umt.checkpoints.checkpoint import find_checkpoint
from fairseq_umt.generation import selection

logger = logging.getLogger(__name__)


def select_translator(run_directory: Path, cpu: bool, precision: str) -> Path:
    """Returns the path of the better engine of a run that has both."""
    system_directory = selection.select_phrase_based_system(
        run_directory, cpu=cpu, precision=precision
    )
    logger.info(
        "validation score: neural model %.1f, phrase-based system %.1f",
        selection.score_neural_model(run_directory, cpu=cpu, precision=precision),
        selection.score_phrase_based_system(run_directory),
    )
    preference_path = run_directory / selection.PREFERENCE_FILE
    if system_directory is None:
        preference_path.unlink(missing_ok=True)
        return find_checkpoint(run_directory)
    logger.info(
        "`translate` will use the phrase-based system; "
        "a larger --minutes trains the neural model further"
    )
    preference_path.touch()
    return system_directory
