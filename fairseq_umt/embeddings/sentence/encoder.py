"""Sentence vectors from a Transformer's encoder."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from fairseq_umt.checkpoints.checkpoint import Checkpoint
from fairseq_umt.data.corpus import Corpus
from fairseq_umt.data.dataset import get_language_id
from fairseq_umt.data.symbols import SPECIAL_SUBWORDS, UNK
from fairseq_umt.data.tokenizers.moses_bpe import WORD_END
from fairseq_umt.embeddings.sentence.pooling import (
    POOLINGS,
    Pooler,
    iter_layer_states,
    pool_layers,
    select_layer,
)
from fairseq_umt.embeddings.sentence.statistics import InputStatistics
from fairseq_umt.errors import require_choice
from fairseq_umt.nn.transformer import HiddenStates
from fairseq_umt.ops import native
from fairseq_umt.ops.device import select_device, select_dtype


class SentenceEncoder:
    """Pools the states of one layer. `statistics` describes the lines of the last call.

    With neither `layer` nor `pooling`, a sentence-transformers model applies its own `head`.
    With `zero_unknown_lines`, a line that has unknown tokens but no known word gets a zero vector.
    """

    def __init__(
        self,
        checkpoint: Checkpoint,
        layer: int | None = None,
        pooling: str | None = None,
        cpu: bool = False,
        precision: str = "auto",
        zero_unknown_lines: bool = False,
    ) -> None:
        if pooling is not None:
            require_choice("pooling", pooling, POOLINGS)
        metadata, device = checkpoint.metadata, select_device(cpu)
        self.head = metadata.sentence_head if layer is None and pooling is None else None
        self.layer = select_layer(
            metadata.config, metadata.default_layer if layer is None else layer
        )
        self.num_layers = metadata.config.encoder_layers
        self.vocabulary, self._languages = metadata.source_vocabulary, metadata.languages
        self.statistics = InputStatistics()
        self._checkpoint, self._zero_unknown_lines = checkpoint, zero_unknown_lines
        self._pooling = pooling or "mean"
        self._prompt = self.head.prompt if self.head else ""
        max_length = self.head.max_length - 1 if self.head else metadata.config.max_source_length
        self.max_length = max_length - 1  # in tokens, without delimiters
        self._prompt_length = min(len(self.tokenize([self._prompt])[0]), self.max_length)
        self._is_word_token = _find_word_tokens(self.vocabulary.subwords)
        self._pool: Pooler = partial(HiddenStates.pool, pooling=self._pooling)
        if self.head:
            self._pool = replace(self.head.to(device), prompt_length=self._prompt_length)
        dtype = select_dtype(device, precision)
        self._model = _extract_encoder(checkpoint).load_model(device, dtype)
        native.retain_freed_memory()

    @property
    def fingerprint(self) -> object:
        """See `Embedder`."""
        settings = self.layer, repr(self.head), self._pooling, self._zero_unknown_lines
        return self._checkpoint.fingerprint, settings, self._model.precision

    def __call__(self, lines: Sequence[str], language: str | None = None) -> np.ndarray:
        """Returns `[len(lines), dim]` float32. `language` selects a language embedding, if any."""
        return self.embed_layers(lines, language, [self.layer])[0]

    def tokenize(self, lines: Sequence[str]) -> list[list[int]]:
        """Returns each line's token ids, without delimiters and without truncation."""
        return self._checkpoint.metadata.tokenize_for_embedding(lines)

    def embed_layers(
        self, lines: Sequence[str], language: str | None, layers: Sequence[int]
    ) -> np.ndarray:
        """Returns `[len(layers), len(lines), dim]`, from one forward pass."""
        sentences = self.tokenize([self._prompt + line for line in lines])
        corpus = Corpus.from_sentences([ids[: self.max_length] for ids in sentences])
        language_id = self._get_language_id(language)
        vectors = pool_layers(self._model, corpus, language_id, layers, self._pool)

        rows = np.repeat(np.arange(len(lines)), corpus.lengths)
        is_text = np.arange(len(rows)) - corpus.offsets[rows] >= self._prompt_length
        known_counts, unknown_counts = (
            np.bincount(rows[is_text & mask], minlength=len(lines))
            for mask in (self._is_word_token[corpus.tokens], corpus.tokens == UNK)
        )
        self.statistics = InputStatistics(
            line_count=len(lines),
            truncated_count=sum(len(ids) > self.max_length for ids in sentences),
            known_count=int(known_counts.sum()),
            unknown_count=int(unknown_counts.sum()),
        )
        if self._zero_unknown_lines:
            vectors[:, torch.from_numpy((known_counts == 0) & (unknown_counts > 0))] = 0
        return vectors.numpy()

    def iter_token_states(
        self, corpus: Corpus, language: str | None
    ) -> Iterator[tuple[int, torch.Tensor]]:
        """Yields each sentence's index and its right-padded `[seq_len, embed_dim]` states."""
        for _, rows, (flat, layout) in iter_layer_states(
            self._model, corpus, self._get_language_id(language), [self.layer]
        ):
            states = layout.unpack(flat)[:, int(self._model.config.leading_bos) :].cpu()
            yield from zip(rows.tolist(), states, strict=True)

    def _get_language_id(self, language: str | None) -> int:
        if language and self._model.config.num_languages:
            return get_language_id(self._languages, language, self._checkpoint.path, "language")
        return len(self._languages)


def _find_word_tokens(subwords: Sequence[str]) -> np.ndarray:
    """Returns a `[vocab_size]` mask of the regular subwords that contain a letter."""
    mask = np.array([any(map(str.isalpha, word.removesuffix(WORD_END))) for word in subwords])
    mask[: len(SPECIAL_SUBWORDS)] = mask[-1] = False
    return mask


def _extract_encoder(checkpoint: Checkpoint) -> Checkpoint:
    """Drops the decoder, and appends a language embedding for text of unspecified language.

    It is the mean of the others, or zero in an imported model, as in transformers.
    """
    weights = {
        name: weight
        for name, weight in checkpoint.weights.items()
        if not name.startswith("decoder.")
    }
    config = replace(checkpoint.metadata.config, decoder_layers=0)
    if config.num_languages:
        embeddings = weights["language_embeddings"]
        neutral = embeddings.mean(0, keepdim=True)
        if checkpoint.metadata.huggingface_config is not None:
            neutral = torch.zeros_like(neutral)
        weights["language_embeddings"] = torch.cat([embeddings, neutral])
        config = replace(config, num_languages=config.num_languages + 1)
    return replace(
        checkpoint, metadata=replace(checkpoint.metadata, config=config), weights=weights
    )
