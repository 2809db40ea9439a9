from types import SimpleNamespace

import torch
import torch.nn.functional as F
from tensors import assert_close, build_tiny_model, sample_sentences

from fairseq_umt.criterions.translation import UmtTranslationCriterion
from fairseq_umt.data.symbols import BOS, PAD
from fairseq_umt.training.objectives.batch import PairBatch

WEIGHTS = torch.tensor([0.3, 2.0])


def strip_padding(row):
    return row[row != PAD][None]


def test_forward_equals_weighted_sum_of_sentence_losses(device):
    model = build_tiny_model().to(device)
    groups = [
        PairBatch(
            *(
                tensor.to(device)
                for tensor in (
                    sample_sentences(batch_size, seq_len, 40),
                    sample_sentences(batch_size, 16 - seq_len, 40),
                    torch.randint(2, (batch_size, 2)),
                )
            )
        )
        for batch_size, seq_len in ((5, 4), (3, 11))
    ]
    loss, sums = UmtTranslationCriterion(SimpleNamespace(), 0.1)(model, groups, WEIGHTS.to(device))

    def compute_sentence_loss(source, target, languages):
        previous_tokens = F.pad(target[:, :-1], (1, 0), value=BOS)
        states, layout = model.decode(
            previous_tokens, languages[1:], model.encode(source, languages[:1])
        )
        return F.cross_entropy(
            model.compute_logits(layout.unpack(states)[0]),
            target[0],
            reduction="sum",
            label_smoothing=0.1,
        )

    expected = torch.stack(
        [
            sum(
                compute_sentence_loss(strip_padding(s), strip_padding(t), ids)
                for s, t, ids in zip(*group[:3], strict=True)
            )
            for group in groups
        ]
    )
    assert_close([loss, sums[:, 0]], [expected @ WEIGHTS.to(device), expected], torch.float32)
    assert sums[:, 3].tolist() == [int((group.target != PAD).sum()) for group in groups]
