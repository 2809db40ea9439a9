"""Self-contained checkpoints: weights, model config, vocabulary and languages."""

import argparse
import hashlib
import os
import pickle
import re
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from fairseq_umt.checkpoints.sentence_head import SentenceHead
from fairseq_umt.checkpoints.torch_files import load_torch_file
from fairseq_umt.data.dataset import Direction, PreparedDataset, get_language_id
from fairseq_umt.data.tokenizers import TOKENIZER_CLASSES
from fairseq_umt.data.vocabulary import Vocabulary
from fairseq_umt.errors import InputError, check_format_version
from fairseq_umt.nn.config import TransformerConfig
from fairseq_umt.nn.transformer import Transformer
from fairseq_umt.storage.atomic import atomic_directory
from fairseq_umt.storage.run_state import STATE_FILE, check_state_format

FORMAT_VERSION = 3
STATE_KEY = "fairseq_umt"
_SAMPLING_STRIDE = 61  # smaller than embed_dim, so that every embedding row is sampled
# Where a directory keeps its model, in order of preference.
_MODEL_FILES = (
    "checkpoints/checkpoint_best.pt",
    "checkpoint_best.pt",
    "checkpoint_last.pt",
    "model.pt",
)
# The stages of `run` that train a translator, last first.
_RUN_STAGE_DIRECTORIES = ("checkpoints", "before-mining", "warm-up")

# fairseq stores some settings as a Namespace, which PyTorch's safe loader would reject.
torch.serialization.add_safe_globals([argparse.Namespace])


@dataclass(frozen=True)
class MiningDefaults:
    """The values that `mine` and `score` use for an adapted encoder when a flag is omitted."""

    layer: int | None = None
    whiten: bool = False
    length_penalty: float = 0.0
    coverage_penalty: float = 0.0


@dataclass(frozen=True)
class CheckpointMetadata:
    """Everything in a checkpoint that is needed to use its weights."""

    config: TransformerConfig
    languages: list[str]  # in the order of the language embedding
    vocabulary: Vocabulary
    max_source_length: int  # in tokens: the longest length that was frequent in training
    huggingface_config: dict[str, Any] | None = None  # of an imported encoder
    directions: list[Direction] | None = None  # that it was trained in; None for all
    separate_source_vocabulary: Vocabulary | None = None  # None if the vocabulary is joint
    mining: MiningDefaults = MiningDefaults()
    sentence_head: SentenceHead | None = None  # of a sentence-transformers model
    # The special tokens that an imported tokenizer matches in text, and their subwords here.
    special_tokens: dict[str, str] = field(default_factory=dict)

    @property
    def default_layer(self) -> int | None:
        """The layer that the model prescribes for sentence vectors, if any."""
        return self.config.encoder_layers if self.sentence_head else self.mining.layer

    @property
    def source_vocabulary(self) -> Vocabulary:
        """The encoder's vocabulary."""
        return self.separate_source_vocabulary or self.vocabulary

    def tokenize_for_embedding(self, lines: Sequence[str]) -> list[list[int]]:
        """Returns each line's token ids. For an imported encoder, they are transformers' tokens.

        Its tokenizer gets unnormalized text, since NFC changes the tokens of scripts like Burmese.
        """
        vocabulary = self.source_vocabulary
        if self.huggingface_config is None or self.config.decoder_layers:
            return vocabulary.encode(lines)
        if not self.special_tokens:
            return vocabulary.tokenizer.encode(list(lines))
        pattern = re.compile(f"({'|'.join(map(re.escape, self.special_tokens))})")
        line_segments = [pattern.split(line) for line in lines]  # text, special token, text...
        texts = [text for segments in line_segments for text in segments[::2]]
        text_ids = iter(vocabulary.tokenizer.encode(texts))
        sentences = []
        for segments in line_segments:
            ids = next(text_ids)
            for token in segments[1::2]:
                ids += [vocabulary.ids[self.special_tokens[token]], *next(text_ids)]
            sentences.append(ids)
        return sentences

    def get_language_ids(self, source: str, target: str, path: Path) -> tuple[int, int]:
        """Returns both ids, or raises an error about `path` if the direction is unsupported."""
        ids = (
            get_language_id(self.languages, source, path, "source"),
            get_language_id(self.languages, target, path, "target"),
        )
        if self.directions is not None and (source, target) not in self.directions:
            directions = ", ".join(f"{a} to {b}" for a, b in self.directions)
            raise InputError(f"{path}: translates {directions}, and not {source} to {target}")
        return ids

    def to_state(self) -> dict[str, Any]:
        """Returns the `task_state` entry of a checkpoint file."""
        source_vocabulary = self.separate_source_vocabulary
        stored = {
            "format": FORMAT_VERSION,
            "shape": _config_to_state(self.config),
            "languages": self.languages,
            **_vocabulary_to_state(self.vocabulary),
            "longest": self.max_source_length,
            "origin": self.huggingface_config,
            "mining": _mining_defaults_to_state(self.mining),
            "directions": self.directions,
            "sentence_head": self.sentence_head.to_state() if self.sentence_head else None,
            "special_tokens": self.special_tokens,
            "source": _vocabulary_to_state(source_vocabulary) if source_vocabulary else None,
        }
        return {STATE_KEY: stored}

    @classmethod
    def from_state(cls, task_state: dict[str, Any], path: Path) -> "CheckpointMetadata":
        """Parses the `task_state` entry of the checkpoint at `path`, of any released version."""
        if STATE_KEY not in task_state:
            raise InputError(f"{path}: not a fairseq-umt checkpoint")
        stored = task_state[STATE_KEY]
        check_format_version(path, "checkpoint", stored["format"], FORMAT_VERSION)
        return cls(
            _config_from_state(stored["shape"]),
            stored["languages"],
            _vocabulary_from_state(stored),
            stored["longest"],
            stored["origin"],
            stored.get("directions"),
            _vocabulary_from_state(stored["source"]) if stored.get("source") else None,
            _mining_defaults_from_state(stored["mining"])
            if "mining" in stored
            else MiningDefaults(),
            # Format versions 1 and 2 lack these keys.
            SentenceHead.from_state(head) if (head := stored.get("sentence_head")) else None,
            stored.get("special_tokens", {}),
        )


def _config_to_state(config: TransformerConfig) -> dict[str, Any]:
    return {
        "pieces": config.vocab_size,
        "languages": config.num_languages,
        "encoder_layers": config.encoder_layers,
        "decoder_layers": config.decoder_layers,
        "width": config.embed_dim,
        "heads": config.num_heads,
        "feed_forward": config.ffn_dim,
        "embedding_scale": config.embedding_scale,
        "positions": config.max_positions,
        "activation": config.activation,
        "post_norm": config.post_norm,
        "norm_epsilon": config.norm_epsilon,
        "leading_bos": config.leading_bos,
        "head_transform": config.head_transform,
        "embedding_norm": config.embedding_norm,
        "source_pieces": config.source_vocab_size,
        "tied_output": config.tied_output,
    }


def _config_from_state(stored: dict[str, Any]) -> TransformerConfig:
    return TransformerConfig(
        vocab_size=stored["pieces"],
        num_languages=stored["languages"],
        encoder_layers=stored["encoder_layers"],
        decoder_layers=stored["decoder_layers"],
        embed_dim=stored["width"],
        num_heads=stored["heads"],
        ffn_dim=stored["feed_forward"],
        embedding_scale=stored["embedding_scale"],
        max_positions=stored["positions"],
        activation=stored["activation"],
        post_norm=stored["post_norm"],
        norm_epsilon=stored["norm_epsilon"],
        leading_bos=stored["leading_bos"],
        head_transform=stored["head_transform"],
        # Format version 1 lacks these keys.
        embedding_norm=stored.get("embedding_norm", True),
        source_vocab_size=stored.get("source_pieces", 0),
        tied_output=stored.get("tied_output", True),
    )


def _mining_defaults_to_state(defaults: MiningDefaults) -> dict[str, Any]:
    return {
        "layer": defaults.layer,
        "whiten": defaults.whiten,
        "length_penalty": defaults.length_penalty,
        "coverage_penalty": defaults.coverage_penalty,
    }


def _mining_defaults_from_state(stored: dict[str, Any]) -> MiningDefaults:
    return MiningDefaults(
        layer=stored["layer"],
        whiten=stored["whiten"],
        length_penalty=stored["length_penalty"],
        coverage_penalty=stored.get("coverage_penalty", 0.0),
    )


def _vocabulary_to_state(vocabulary: Vocabulary) -> dict[str, Any]:
    return {
        "fingerprint": vocabulary.fingerprint,
        "segmenter_kind": vocabulary.tokenizer.file_name,
        "segmenter": torch.tensor(np.frombuffer(vocabulary.tokenizer.serialized, np.uint8)),
    }


def _vocabulary_from_state(stored: dict[str, Any]) -> Vocabulary:
    return Vocabulary(
        TOKENIZER_CLASSES[stored["segmenter_kind"]](stored["segmenter"].numpy().tobytes())
    )


def load_state(path: Path) -> dict[str, Any]:
    """Loads a checkpoint of this project or of fairseq, without running code from it."""
    try:
        state = load_torch_file(path)
    except (pickle.UnpicklingError, OSError):
        raise InputError(
            f"{path}: damaged, or not a checkpoint that PyTorch's safe loader reads"
        ) from None
    state.setdefault("task_state", {})
    return state


def find_run_checkpoint(directory: Path) -> Path | None:
    """Returns a run's best checkpoint so far, or else its latest. Truncated files are skipped."""
    for name in _RUN_STAGE_DIRECTORIES:
        if zipfile.is_zipfile(best_path := directory / name / "checkpoint_best.pt"):
            return best_path
        paths = filter(zipfile.is_zipfile, (directory / name).glob("checkpoint*.pt"))
        if path := max(paths, key=os.path.getmtime, default=None):
            return path
    return None


def find_checkpoint(path: Path) -> Path:
    """Resolves `path`: a file, or a directory that `run`, `import` or `fairseq-train` wrote."""
    if path.is_dir():
        check_state_format(path)
        if (path / STATE_FILE).exists() and (run_checkpoint := find_run_checkpoint(path)):
            return run_checkpoint
        candidates = [path / name for name in _MODEL_FILES if (path / name).is_file()]
        if not candidates:
            raise InputError(
                f"{path}: holds no trained model (looked for {', '.join(_MODEL_FILES)})"
            )
        return candidates[0]
    if not path.is_file():
        raise InputError(f"{path}: no such checkpoint or directory")
    return path


@dataclass(frozen=True)
class Checkpoint:
    """A model's metadata and weights. `path` names it in error messages."""

    path: Path
    metadata: CheckpointMetadata
    weights: dict[str, torch.Tensor]  # mapped from the file, and read only when used
    num_updates: int

    @classmethod
    def open(cls, path: Path) -> "Checkpoint":
        """Loads the checkpoint file or model directory `path`."""
        path = find_checkpoint(path)
        return cls.from_state(load_state(path), path)

    @classmethod
    def from_state(cls, state: dict[str, Any], path: Path) -> "Checkpoint":
        """Parses the result of `load_state(path)`."""
        metadata = CheckpointMetadata.from_state(state["task_state"], path)
        history = state.get("optimizer_history", [{"num_updates": 0}])
        return cls(path, metadata, state["model"], history[-1]["num_updates"])

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the vocabulary and of a strided sample of the weights."""
        samples = (weight.flatten()[::_SAMPLING_STRIDE].float() for weight in self.weights.values())
        digest = hashlib.sha256(self.metadata.vocabulary.fingerprint.encode())
        for sample in samples:
            digest.update(sample.numpy().tobytes())
        return digest.hexdigest()

    def require_vocabulary(self, data: PreparedDataset) -> None:
        """Raises `InputError` unless `data` has the model's vocabularies."""
        vocabularies = self.metadata.vocabulary, self.metadata.source_vocabulary
        if vocabularies != (data.vocabulary, data.source_vocabulary):
            raise InputError(
                f"{self.path}: was trained with another vocabulary than that of {data.path}; "
                f"prepare the text with `--model {self.path}`"
            )

    def load_model(self, device: torch.device, precision: torch.dtype) -> Transformer:
        """Returns the model on `device`, prepared for inference in `precision`."""
        return (
            Transformer(self.metadata.config, weights=self.weights)
            .prepare_for_inference(precision)
            .to(device)
        )

    def save(self, directory: Path) -> None:
        """Creates `directory` atomically, with the checkpoint as `model.pt`."""
        with atomic_directory(directory) as temp_directory:
            self.write(temp_directory / "model.pt")

    def write(self, file: Path) -> None:
        """Writes `file`, with the entries of a fairseq checkpoint that `fairseq-generate` reads."""
        history = {"criterion_name": "", "optimizer_name": "", "lr_scheduler_state": {}}
        state = {
            "task_state": self.metadata.to_state(),
            "model": self.weights,
            "cfg": {"task": {}, "model": {"_name": "umt", "dropout": 0.0}},
            "optimizer_history": [history | {"num_updates": self.num_updates}],
            "extra_state": {"train_iterator": {"epoch": 1}},
        }
        try:
            with open(file, "wb") as stream:
                torch.save(state, stream)
        except RuntimeError as error:  # torch.save masks an OSError when it closes the archive
            raise error.__context__ or error from None

    def require_decoder(self) -> None:
        """Raises `InputError` if the model is only an encoder."""
        if not self.metadata.config.decoder_layers:
            raise InputError(
                f"{self.path}: is a pretrained encoder, which cannot translate; "
                "train a translator from it "
                "with `fairseq-train --task unsupervised_translation --arch umt --pretrained "
                f"{self.path}`"
            )
