"""Weights from monolingual text alone (Artetxe et al. 2019).

Real target sentences should survive a round trip, and translations of real source sentences should
be as likely as real text. The first alone would favour word-for-word output.

Only the language model's weight and the word penalty are tuned. Round trips favour a monotone and
one-to-one system, so moving the other weights makes translations worse.
"""

from collections.abc import Callable, Sequence

import numpy as np

from fairseq_umt.smt.decoder import FEATURES, PhraseDecoder, PhraseHypothesis, WordIds
from fairseq_umt.text.metrics import compute_bleu, compute_bleu_statistics

_N_BEST = 40
_DECODING_PASSES = 3
_SWEEPS = 3
_STEPS = np.array([-0.2, -0.1, -0.05, 0.05, 0.1, 0.2])
_FLUENCY_WEIGHT = 10  # BLEU points for a squared nat of entropy above that of real text
_LANGUAGE_MODEL, _WORDS = FEATURES.index("language model"), FEATURES.index("words")


class _NBestLists:
    """The accumulated translations of `sources`, each with additive statistics."""

    def __init__(
        self,
        sources: Sequence[WordIds],
        compute_statistics: Callable[[int, PhraseHypothesis], Sequence[float]],
    ) -> None:
        self._sources, self._compute_statistics = sources, compute_statistics
        self._hypotheses: list[dict[tuple[int, ...], list[float]]] = [{} for _ in sources]

    def extend(self, decoder: PhraseDecoder, weights: np.ndarray) -> None:
        for row, n_best in enumerate(
            decoder.decode_n_best(self._sources, weights.tolist(), _N_BEST)
        ):
            for hypothesis in n_best:
                if (words := tuple(hypothesis.words)) not in self._hypotheses[row]:
                    self._hypotheses[row][words] = [
                        *hypothesis.features,
                        *self._compute_statistics(row, hypothesis),
                    ]
        max_count = max(map(len, self._hypotheses))
        rows = np.array(
            [([*n_best.values()] * max_count)[:max_count] for n_best in self._hypotheses],
            np.float32,
        )
        self._features, self._statistics = np.split(rows, [len(FEATURES)], axis=2)

    def sum_statistics(self, weights: np.ndarray) -> np.ndarray:
        best = (self._features @ weights.astype(np.float32)).argmax(1)
        return self._statistics[np.arange(len(best)), best].sum(0)


def tune_weights(
    decoder: PhraseDecoder,
    weights: Sequence[float],
    real_sources: Sequence[WordIds],
    real_targets: Sequence[WordIds],
    back_translations: Sequence[WordIds],
) -> list[float]:
    """Returns `weights` with a tuned language model weight and word penalty.

    `back_translations` are those of `real_targets`, which the language model must not have been
    trained on.
    """

    def count_matches(row: int, hypothesis: PhraseHypothesis) -> list[int]:
        texts = decoder.get_target_ids(hypothesis, back_translations[row]), real_targets[row]
        output, reference = (" ".join(map(str, words)) for words in texts)
        return compute_bleu_statistics([output], [reference])

    def compute_entropy_statistics(_: int, hypothesis: PhraseHypothesis) -> list[float]:
        return [-hypothesis.features[_LANGUAGE_MODEL], hypothesis.features[_WORDS] + 1]

    real_entropy = -np.mean(
        [score for real in real_targets for score in decoder.model.score_words(real)]
    )
    round_trips, translations = (
        _NBestLists(back_translations, count_matches),
        _NBestLists(real_sources, compute_entropy_statistics),
    )

    def compute_objective(candidate: np.ndarray) -> float:
        nats, words = translations.sum_statistics(candidate)
        return (
            compute_bleu(round_trips.sum_statistics(candidate).tolist())
            - _FLUENCY_WEIGHT * max(nats / words - real_entropy, 0) ** 2
        )

    best = np.array(weights)
    for _ in range(_DECODING_PASSES):
        for n_best_lists in (round_trips, translations):
            n_best_lists.extend(decoder, best)
        # Small steps, because n-best lists are only representative near the current weights.
        for axis in np.tile(np.eye(len(best))[[_LANGUAGE_MODEL, _WORDS]], (_SWEEPS, 1)):
            candidates = [
                candidate
                for candidate in best + _STEPS[:, None] * axis
                if candidate[:_WORDS].min() >= 0
            ]
            best = max([best, *candidates], key=compute_objective)
    return best.tolist()
