"""A phrase table that serves both directions."""

import gzip
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cpdist
from scipy.sparse import csr_array

MAX_PHRASE_LENGTH = 5
_MIN_WORD_PROBABILITY = 1e-3
_MIN_SIMILARITY = 0.3
_MIN_BACKOFF_PROBABILITY = 0.03
_ENTRIES_PER_CHUNK = 1 << 20


@dataclass(frozen=True)
class PhraseTable:
    """Phrase pairs with Moses's four scores."""

    sources: np.ndarray  # [phrase_count, MAX_PHRASE_LENGTH] word ids, padded with -1
    targets: np.ndarray
    pairs: np.ndarray  # [entry_count, 2] rows of `sources` and `targets`
    # [entry_count, 4] logarithms: inverse phrase, inverse lexical, direct phrase, direct lexical.
    scores: np.ndarray

    @classmethod
    def from_probabilities(
        cls,
        sources: np.ndarray,
        targets: np.ndarray,
        pairs: np.ndarray,
        inverse: np.ndarray,
        direct: np.ndarray,
        spellings: tuple[Sequence[str], Sequence[str]] | None = None,
    ) -> "PhraseTable":
        """Builds a table from the `inverse` and `direct` probabilities `[entry_count]`.

        Single-word entries give the lexical weights. With the `spellings` of both vocabularies,
        these are raised for similarly spelled words.
        """
        is_word = (sources[pairs[:, 0], 1] < 0) & (targets[pairs[:, 1], 1] < 0)
        words = sources[pairs[is_word, 0], 0], targets[pairs[is_word, 1], 0]
        shape = sources.max() + 1, targets.max() + 1
        scores = np.empty((len(pairs), 4), np.float32)
        scores[:, 0], scores[:, 2] = np.log(inverse), np.log(direct)
        bonus = compute_edit_similarity(*words, *spellings) / _MIN_SIMILARITY if spellings else 1
        forward = csr_array((np.minimum(bonus * direct[is_word], 1), words), shape)
        backward = csr_array((np.minimum(bonus * inverse[is_word], 1), words[::-1]), shape[::-1])
        for start in range(0, len(pairs), _ENTRIES_PER_CHUNK):
            chunk = slice(start, start + _ENTRIES_PER_CHUNK)
            source, target = sources[pairs[chunk, 0]], targets[pairs[chunk, 1]]
            scores[chunk, 1] = _compute_lexical_weights(target, source, backward)
            scores[chunk, 3] = _compute_lexical_weights(source, target, forward)
        return cls(sources, targets, pairs.astype(np.int32), scores)

    def add_backoff_entries(self, backoff_table: "PhraseTable") -> "PhraseTable":
        """Adds the probable translations in `backoff_table` of each word that has no entry."""
        existing, candidates = (table._get_word_ids() for table in (self, backoff_table))
        is_missing = np.stack(
            [~np.isin(candidates[:, side], existing[:, side]) for side in (0, 1)], 1
        )
        is_likely = backoff_table.scores[:, [2, 0]] > np.log(_MIN_BACKOFF_PROBABILITY)
        is_selected = (candidates >= 0).all(1) & (is_missing & is_likely).any(1)
        sides, columns = [], []
        for side, (current_phrases, backoff_phrases) in enumerate(
            ((self.sources, backoff_table.sources), (self.targets, backoff_table.targets))
        ):
            added = backoff_phrases[backoff_table.pairs[is_selected, side]]
            phrases, inverse = np.unique(
                np.concatenate([current_phrases, added]), axis=0, return_inverse=True
            )
            sides.append(phrases)
            kept, new = np.split(inverse.ravel(), [len(current_phrases)])
            remapped = kept[self.pairs[:, side]]
            columns.append(np.concatenate([remapped, new]))
        pairs = np.stack(columns, 1).astype(np.int32)
        return PhraseTable(
            sides[0],
            sides[1],
            pairs,
            np.concatenate([self.scores, backoff_table.scores[is_selected]]),
        )

    def _get_word_ids(self) -> np.ndarray:
        """Returns `[entry_count, 2]` word ids, with -1 for a multi-word phrase."""
        sides = (np.where(side[:, 1] < 0, side[:, 0], -1) for side in (self.sources, self.targets))
        return np.stack([side[rows] for side, rows in zip(sides, self.pairs.T, strict=True)], 1)

    def reverse_direction(self) -> "PhraseTable":
        """Returns the table with source and target swapped."""
        return PhraseTable(
            self.targets, self.sources, self.pairs[:, ::-1], self.scores[:, [2, 3, 0, 1]]
        )

    def save(self, path: Path) -> None:
        """Writes the table as an `.npz` file."""
        arrays = {
            "sources": self.sources,
            "targets": self.targets,
            "pairs": self.pairs,
            "scores": self.scores,
        }
        np.savez(path, allow_pickle=False, **arrays)

    @classmethod
    def load(cls, path: Path) -> "PhraseTable":
        """Reads a table that `save` wrote."""
        with np.load(path) as stored:
            return cls(stored["sources"], stored["targets"], stored["pairs"], stored["scores"])

    def write_moses(
        self, path: Path, source_words: Sequence[str], target_words: Sequence[str]
    ) -> None:
        """Writes the table in Moses's gzipped text format, given the strings of the word ids."""
        sources, targets = (
            [" ".join(words[word] for word in phrase if word >= 0) for phrase in phrases.tolist()]
            for phrases, words in ((self.sources, source_words), (self.targets, target_words))
        )
        order = np.argsort(self.pairs[:, 0], kind="stable")
        with gzip.open(path, "wt", compresslevel=1, encoding="utf-8", newline="\n") as file:
            for chunk in np.array_split(order, len(order) // _ENTRIES_PER_CHUNK + 1):
                rows = zip(
                    self.pairs[chunk].tolist(), np.exp(self.scores[chunk]).tolist(), strict=True
                )
                file.writelines(
                    f"{sources[source]} ||| {targets[target]} ||| {a:.5g} {b:.5g} {c:.5g} {d:.5g}\n"
                    for (source, target), (a, b, c, d) in rows
                )


def compute_edit_similarity(
    rows: np.ndarray, columns: np.ndarray, sources: Sequence[str], targets: Sequence[str]
) -> np.ndarray:
    """Returns 1 - the normalized Levenshtein distance (Artetxe et al. 2019)."""
    sides = np.array(sources, object)[rows], np.array(targets, object)[columns]
    values = cpdist(*sides, scorer=Levenshtein.normalized_similarity, workers=-1)
    return values.clip(min=_MIN_SIMILARITY)


def _compute_lexical_weights(
    conditions: np.ndarray, outputs: np.ndarray, probabilities: csr_array
) -> np.ndarray:
    """Sums, over output words, the maximum log-probability given any conditioning word."""
    best = np.where(outputs >= 0, _MIN_WORD_PROBABILITY, 1).astype(np.float32)
    for output_position in range(MAX_PHRASE_LENGTH):
        rows = np.flatnonzero(outputs[:, output_position] >= 0)
        for position in range(MAX_PHRASE_LENGTH):
            if len(rows := rows[conditions[rows, position] >= 0]):
                values = probabilities[conditions[rows, position], outputs[rows, output_position]]
                best[rows, output_position] = np.maximum(best[rows, output_position], values)
    return np.log(best).sum(1)
