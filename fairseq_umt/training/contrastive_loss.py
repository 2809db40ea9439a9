"""The symmetric InfoNCE loss on pooled sentence vectors."""

from itertools import islice

import torch
import torch.nn.functional as F
from torch import Tensor

from fairseq_umt.data.symbols import PAD
from fairseq_umt.nn.transformer import Transformer
from fairseq_umt.training.objectives.contrastive import ContrastiveBatch


def compute_contrastive_loss(model: Transformer, batch: ContrastiveBatch) -> tuple[Tensor, Tensor]:
    """Returns the mean loss times the target token count, by which the training step divides.

    Also returns the `[4]` sums of `TokenCriterion.compute_loss`, over pairs instead of tokens.
    """
    source, target, languages, *_ = batch.pairs
    embeddings = []
    for tokens, language in ((source, languages[:, 0]), (target, languages[:, 1])):
        vectors = batch.pool(next(islice(model.encode_layers(tokens, language), batch.layer, None)))
        is_same_language = (language[:, None] == language).float()
        embeddings.append(
            F.normalize((vectors - F.normalize(is_same_language, p=1) @ vectors) @ batch.whitening)
        )
    indices = torch.arange(len(source), device=source.device)
    # A duplicate of a sentence in the batch is not a negative example.
    is_duplicate = (source[:, None] == source).all(2) | (target[:, None] == target).all(2)
    logits = (embeddings[0] @ embeddings[1].T / batch.temperature).masked_fill(
        is_duplicate & (indices[:, None] != indices), -torch.inf
    )
    losses = -(logits.log_softmax(1) + logits.log_softmax(0)).diagonal() / 2
    sums = torch.stack([losses, losses, logits.argmax(1) == indices, torch.ones_like(losses)]).sum(
        1
    )
    return losses.mean() * (target != PAD).sum(), sums.detach()
