import pytest
import torch
from tensors import random_int, run_kernel_and_reference, sample_sentences

from fairseq_umt.data.symbols import BOS, EOS, PAD
from fairseq_umt.ops.mask import mask_words
from fairseq_umt.ops.noise import SentenceBatch

VOCAB_SIZE = 1000


def apply_mask(tokens, fraction, device, word_starts=None, seed=1):
    word_starts = (
        torch.ones(1, VOCAB_SIZE, dtype=torch.bool) if word_starts is None else word_starts
    )
    ids = torch.arange(len(tokens))
    tensors = tokens, ids, 0 * ids, word_starts, torch.tensor([seed])
    return [
        tensor.cpu()
        for tensor in mask_words(SentenceBatch(*(x.to(device) for x in tensors)), fraction)
    ]


def get_selection_mask(tokens, positions, targets):
    return torch.zeros_like(tokens).scatter_add(1, positions, (targets != PAD).long()).bool()


def test_mask_words_matches_reference_exactly(device, seed):
    tokens = sample_sentences(random_int(1, 30), random_int(2, 300), VOCAB_SIZE, min_length=0)
    tokens[torch.rand(tokens.shape) < 0.05] = EOS
    word_starts, fraction = (
        torch.rand(1, VOCAB_SIZE) < [0.1, 0.6, 1][seed % 3],
        [0.15, 1, 0.4][seed // 2],
    )
    for actual, expected in zip(
        *run_kernel_and_reference(lambda: apply_mask(tokens, fraction, device, word_starts, seed)),
        strict=True,
    ):
        assert torch.equal(actual, expected)


@pytest.mark.parametrize("seq_len", [4, 64])
def test_mask_words_selects_uniformly_with_80_10_10_split(device, seq_len):
    tokens = torch.randint(4, VOCAB_SIZE - 1, (200_000 // seq_len, seq_len))
    tokens[:, 0], tokens[:, -1] = BOS, EOS
    output, positions, targets = apply_mask(tokens, 0.15, device)
    is_selected = get_selection_mask(tokens, positions, targets)
    assert torch.equal(tokens.gather(1, positions)[targets != PAD], targets[targets != PAD])
    assert torch.equal(output[~is_selected], tokens[~is_selected])
    assert is_selected.float().mean(0).tolist() == pytest.approx(
        [0, *[0.15] * (seq_len - 2), 0], abs=0.025
    )
    assert is_selected[:, 1:-1].float().mean() == pytest.approx(0.15, abs=0.003)
    selected_outputs = output[is_selected]
    assert (selected_outputs == VOCAB_SIZE - 1).float().mean() == pytest.approx(0.8, abs=0.012)
    assert (selected_outputs == tokens[is_selected]).float().mean() == pytest.approx(0.1, abs=0.01)
    assert selected_outputs.min() >= 4


def test_mask_words_selects_whole_words(device):
    tokens = torch.arange(4, 124).repeat(2000, 1)
    is_selected = get_selection_mask(
        tokens, *apply_mask(tokens, 0.15, device, (torch.arange(VOCAB_SIZE) % 4 == 0)[None])[1:]
    )
    by_word = is_selected.view(2000, 30, 4)
    assert torch.equal(by_word.all(2), by_word.any(2))
    assert is_selected.float().mean() == pytest.approx(0.15, abs=0.005)
