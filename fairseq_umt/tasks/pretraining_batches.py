"""The training and validation batches of `xlm_pretrain`."""

from collections.abc import Callable, Collection
from functools import partial
from itertools import batched

import numpy as np

from fairseq_umt.data.dataset import CorpusKey, PreparedDataset
from fairseq_umt.data.pretraining import (
    ConcatenatedPairs,
    LanguageCorpus,
    ObjectiveEpoch,
    WindowSampler,
    build_pair_epoch,
    zip_epochs,
)
from fairseq_umt.data.samplers import BatchLimits
from fairseq_umt.data.translation import (
    BatchArrays,
    EpochBatches,
    ObjectiveDataset,
    Sample,
    build_sample,
    build_translation_epoch,
)
from fairseq_umt.errors import InputError
from fairseq_umt.nn.config import TransformerConfig


class PretrainingBatches:
    """Selects corpora and builds batches for the enabled objectives, `objective_names`."""

    def __init__(
        self,
        data: PreparedDataset,
        languages: list[str],
        config: TransformerConfig,
        objective_names: Collection[str],
        tokens_per_sample: int,
        sampling_exponent: float,
    ) -> None:
        self._data, self._languages, self._config = data, languages, config
        self._objective_names = objective_names
        self._tokens_per_sample, self._sampling_exponent = tokens_per_sample, sampling_exponent

    def _open_corpus(self, key: CorpusKey, language: str) -> LanguageCorpus:
        return LanguageCorpus(
            self._data.open_corpus(key, language), self._languages.index(language)
        )

    def get_texts(self, *splits: str) -> dict[str, LanguageCorpus]:
        """Returns each language's text from the first of `splits` that has any.

        A language without a monolingual corpus gets its side of a parallel one.
        """
        keys = [
            key
            for split in splits
            for language_count in (1, 2)
            for key in self._data.find_corpora(split, language_count, self._languages)
        ]
        return {
            language: self._open_corpus(key, language)
            for key in reversed(keys)
            for language in key.languages
        }

    def get_pairs(self, split: str) -> dict[str, ConcatenatedPairs]:
        """Returns the parallel corpora of `split`, keyed by language pair such as `de-en`."""
        leading_bos = self._config.leading_bos
        return {
            "-".join(key.languages): ConcatenatedPairs(
                self._open_corpus(key, key.languages[0]),
                self._open_corpus(key, key.languages[1]),
                leading_bos,
            )
            for key in self._data.find_corpora(split, 2, self._languages)
        }

    def _get_tlm_pairs(self, *splits: str) -> list[ConcatenatedPairs]:
        if "tlm" not in self._objective_names:
            return []
        return [pairs for split in splits for pairs in self.get_pairs(split).values()]

    def _get_contrastive_datasets(self) -> list[ObjectiveDataset]:
        return [
            ObjectiveDataset(
                "contrastive", second.corpus, second.language, (first.language,), first.corpus
            )
            for split in ("train", "synthetic")
            for first, second in (
                (pairs.first, pairs.second) for pairs in self.get_pairs(split).values()
            )
        ]

    def _build_windows(self, limits: BatchLimits) -> WindowSampler:
        config = self._config
        seq_len = min(
            self._tokens_per_sample, config.max_positions, limits.max_tokens or config.max_positions
        )
        return WindowSampler(seq_len, config.leading_bos)

    def build_training_epoch(self, limits: BatchLimits, seed: int, epoch: int) -> EpochBatches:
        """Returns one epoch of batches, each with rows for every enabled objective."""
        random = np.random.default_rng([seed, epoch])
        epochs: dict[str, ObjectiveEpoch] = {}
        if "mlm" in self._objective_names and (texts := self.get_texts("train")):
            epochs["mlm"] = self._build_windows(limits).build_epoch(
                [*texts.values()], self._sampling_exponent, limits, random
            )
        if pairs := self._get_tlm_pairs("train", "synthetic"):
            epochs["tlm"] = build_pair_epoch(pairs, self._config.max_positions, limits, random)
        if "contrastive" in self._objective_names and (
            datasets := self._get_contrastive_datasets()
        ):
            batches = build_translation_epoch(
                datasets, self._config.max_source_length, limits, seed, epoch
            )
            epochs["contrastive"] = [
                partial(_build_contrastive_batch, batches[index])
                for index in random.permutation(len(batches))
            ]
        if not epochs:
            raise InputError(
                f"{self._data.path}: has no text for any enabled objective; "
                "--tlm-weight and --contrastive-weight require --parallel or --synthetic pairs"
            )
        return zip_epochs(epochs)

    def get_validation_names(self, split: str) -> list[str]:
        """Returns the names of the batch groups of validation: languages, and `tlm`."""
        names = [*self.get_texts(split, "heldout")]
        return [*names, "tlm"] if self._get_tlm_pairs(split) else names

    def build_validation_epoch(self, split: str, limits: BatchLimits, *_: int) -> EpochBatches:
        """Returns batches that cover `split` once, and are the same in every epoch."""
        windows = self._build_windows(limits)
        epochs: dict[str, ObjectiveEpoch] = {}
        for language, text in self.get_texts(split, "heldout").items():
            batches = batched(
                windows.get_window_offsets(text), limits.get_batch_size(windows.seq_len)
            )
            epochs[language] = [
                partial(windows.build_batch, text, np.array(offsets)) for offsets in batches
            ]
        if pairs := self._get_tlm_pairs(split):
            epochs["tlm"] = build_pair_epoch(
                pairs, self._config.max_positions, limits, np.random.default_rng(0)
            )

        def build_validation_sample(name: str, build_arrays: Callable[[], BatchArrays]) -> Sample:
            return build_sample({name: build_arrays()}) | {"split": split, "names": [*epochs]}

        return [
            partial(build_validation_sample, name, build_arrays)
            for name, epoch_batches in epochs.items()
            for build_arrays in epoch_batches
        ]


def _build_contrastive_batch(build_batch: Callable[[], Sample]) -> BatchArrays:
    return {name: tensor.numpy() for name, tensor in build_batch()["blocks"]["contrastive"].items()}
