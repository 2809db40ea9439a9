"""Scores each pair of a batch; a higher score means a more likely translation."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fairseq_umt.data.symbols import PAD
from fairseq_umt.nn.transformer import HiddenStates, Transformer
from fairseq_umt.ops.margins import compute_batch_margins
from fairseq_umt.training.objectives.batch import PairBatch

_NEIGHBOR_COUNT = 4
_EPOCH_COUNT = 2
_LEARNING_RATE_TIMES_EMBED_DIM = 0.05


@dataclass(frozen=True)
class TruncatedEncoder:
    """Encodes with the first `layer` encoder layers of `model`."""

    model: Transformer
    layer: int
    languages: Tensor  # [num_languages] maps the task's language ids to those of `model`

    def __call__(
        self, tokens: Tensor, languages: Tensor, positions: Tensor | None = None
    ) -> HiddenStates:
        layers = self.model.encode_layers(tokens, self.languages[languages], positions)
        return next(islice(layers, self.layer, None))


@dataclass(frozen=True)
class SimilarityScorer:
    """Scores by the cosine or the ratio margin of the two centered sentence vectors."""

    encode: TruncatedEncoder
    uses_margin: bool

    @torch.no_grad()
    def __call__(self, pairs: PairBatch, target: HiddenStates | None = None) -> Tensor:
        """Returns `[batch_size]` scores. `target` has the targets' states, if already computed."""
        direction_ids = pairs.languages[:, 0] << 32 | pairs.languages[:, 1]
        is_same_direction = (direction_ids[:, None] == direction_ids).float()
        # The count is incremented so that the only row of a direction is not centered to zero.
        mean_weights = is_same_direction / (is_same_direction.sum(1, keepdim=True) + 1)
        sides = (
            self.encode(pairs.source, pairs.languages[:, 0]).pool(),
            (target or self.encode(pairs.target, pairs.languages[:, 1])).pool(),
        )
        sources, targets = (F.normalize(side - mean_weights @ side) for side in sides)
        if self.uses_margin:
            return compute_batch_margins(sources @ targets.T, direction_ids, _NEIGHBOR_COUNT)
        return (sources * targets).sum(1)


class ClassifierScorer:
    """Encodes the concatenated pair, and returns the probability that it is a positive example."""

    def __init__(self, initial_encoder: TruncatedEncoder) -> None:
        self._initial_encoder, model = initial_encoder, initial_encoder.model
        self._encoder = TruncatedEncoder(
            model.copy_for_inference(), initial_encoder.layer, initial_encoder.languages
        )
        self._head = nn.Linear(model.config.embed_dim, 1, device=model.device).requires_grad_(False)

    @torch.no_grad()
    def __call__(self, pairs: PairBatch, target: HiddenStates | None = None) -> Tensor:
        return _compute_logits(self._encoder, self._head, pairs).sigmoid()

    def fit(self, positives: Sequence[PairBatch], negatives: Sequence[PairBatch]) -> None:
        """Fine-tunes a copy of the initial encoder, then updates the scorer's weights in place."""
        model = self._initial_encoder.model.copy_for_inference().float().requires_grad_()
        encoder = TruncatedEncoder(
            model, self._initial_encoder.layer, self._initial_encoder.languages
        )
        head = nn.Linear(model.config.embed_dim, 1, device=model.device)
        parameters = [*model.encoder.parameters(), *head.parameters()]
        optimizer = torch.optim.Adam(
            parameters, _LEARNING_RATE_TIMES_EMBED_DIM / model.config.embed_dim
        )
        for positive, negative in [*zip(positives, negatives, strict=True)] * _EPOCH_COUNT:
            logits = torch.cat(
                [
                    -_compute_logits(encoder, head, positive),
                    _compute_logits(encoder, head, negative),
                ]
            )
            optimizer.zero_grad()
            F.softplus(logits).mean().backward(inputs=parameters)
            optimizer.step()
        self._encoder.model.load_state_dict(model.state_dict())
        self._head.load_state_dict(head.state_dict())


def _compute_logits(encoder: TruncatedEncoder, head: nn.Linear, pairs: PairBatch) -> Tensor:
    """Returns `[batch_size]` logits. As in TLM, positions restart at the target side."""
    sides = pairs.source, pairs.target
    tokens = torch.cat(sides, 1)
    positions = torch.cat([torch.arange(side.shape[1], device=side.device) for side in sides])
    languages = torch.cat([pairs.languages[:, n, None].expand_as(sides[n]) for n in (0, 1)], 1)
    order = (tokens == PAD).int().argsort(dim=1, stable=True)
    states = encoder(tokens.gather(1, order), languages.gather(1, order), positions[order])
    return head(states.pool())[:, 0]
