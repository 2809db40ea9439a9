"""A parent model, and the language that it shares with a child."""

from dataclasses import dataclass
from itertools import permutations

from torch import Tensor

from fairseq_umt.checkpoints.checkpoint import Checkpoint
from fairseq_umt.checkpoints.converters.encoder_decoder import DEFAULT_LANGUAGE_NAMES
from fairseq_umt.data.dataset import Direction
from fairseq_umt.data.prepare import UnidirectionalVocabularies
from fairseq_umt.data.vocabulary_learning import VocabularyConfig
from fairseq_umt.errors import InputError
from fairseq_umt.training.transfer.embedding_init import EmbeddingMatrix

SOURCE, TARGET = range(2)
# Whole words align best, so a child's vocabulary is larger than a joint one.
_VOCAB_SIZE_PER_SQRT_BYTE = 3


@dataclass(frozen=True)
class ParentModel:
    """A translation checkpoint to transfer from. A `side` argument is `SOURCE` or `TARGET`."""

    checkpoint: Checkpoint

    def __post_init__(self) -> None:
        self.checkpoint.require_decoder()

    @property
    def directions(self) -> list[Direction]:
        """The directions that the parent translates."""
        metadata = self.checkpoint.metadata
        return metadata.directions or [*permutations(metadata.languages, 2)]

    def has_language(self, language: str, side: int) -> bool:
        """Whether `language` is on `side` of any of the parent's directions."""
        return any(direction[side] == language for direction in self.directions)

    def find_shared_side(self, child: Direction) -> int:
        """Returns the side of `child` whose language the parent has, preferring `TARGET`."""
        for side in (TARGET, SOURCE):
            if self.has_language(child[side], side) or self.directions == [DEFAULT_LANGUAGE_NAMES]:
                return side
        parent_directions = ", ".join(f"{source} to {target}" for source, target in self.directions)
        raise InputError(
            f"{self.checkpoint.path}: translates {parent_directions}, but a parent for "
            f"{child[0]} to {child[1]} must translate into {child[1]} or from {child[0]}; "
            "--parallel names the source first, and `fairseq-umt import --langs` renames "
            "a model's languages"
        )

    def select_vocabularies(
        self, child: Direction, size: int | None, algorithm: str
    ) -> UnidirectionalVocabularies:
        """Returns the parent's vocabulary for the shared side, and a config to learn the other."""
        new_vocabulary = VocabularyConfig(
            size, algorithm, size_per_sqrt_byte=_VOCAB_SIZE_PER_SQRT_BYTE
        )
        if self.find_shared_side(child) == TARGET:
            return UnidirectionalVocabularies(
                child, new_vocabulary, self.get_embedding_matrix(TARGET).vocabulary
            )
        return UnidirectionalVocabularies(
            child, self.get_embedding_matrix(SOURCE).vocabulary, new_vocabulary
        )

    def get_embedding_matrix(self, side: int) -> EmbeddingMatrix:
        """Returns the token embeddings of `side`."""
        metadata, weights = self.checkpoint.metadata, self.checkpoint.weights
        vocabulary = metadata.source_vocabulary if side == SOURCE else metadata.vocabulary
        return EmbeddingMatrix(
            vocabulary, weights[metadata.config.get_embedding_names(side == SOURCE)[0]]
        )

    def get_position_embeddings(self, child: Direction, side: int) -> Tensor:
        """Returns `[max_positions, embed_dim]` position embeddings plus the language embedding.

        A new language gets the mean embedding of the languages that it replaces.
        """
        metadata, weights = self.checkpoint.metadata, self.checkpoint.weights
        positions = weights[metadata.config.get_embedding_names(side == SOURCE)[1]]
        if not metadata.config.num_languages:
            return positions.clone()
        names = [child[side]]
        if not self.has_language(child[side], side):
            names = [pair[side] for pair in self.directions if pair[1 - side] == child[1 - side]]
        language_ids = [*map(metadata.languages.index, names)]
        return positions + weights["language_embeddings"][language_ids].mean(0)
