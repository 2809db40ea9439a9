from collections import Counter
from itertools import groupby

import pytest
import torch
from tensors import random_int, run_kernel_and_reference, sample_sentences, truncate_at_eos

from fairseq_umt.data.symbols import EOS, PAD
from fairseq_umt.errors import InputError
from fairseq_umt.ops.noise import NoiseConfig, SentenceBatch, add_noise

VOCAB_SIZE = 64
MASK = VOCAB_SIZE - 1


def apply_noise(tokens, noise, device="cpu", word_starts=None, seed=1, ids=None):
    batch_size = len(tokens)
    word_starts = (
        torch.ones(1, VOCAB_SIZE, dtype=torch.bool) if word_starts is None else word_starts
    )
    ids = torch.arange(batch_size) if ids is None else ids
    tensors = tokens, ids, ids % len(word_starts), word_starts, torch.tensor([seed])
    return add_noise(SentenceBatch(*(tensor.to(device) for tensor in tensors)), noise).cpu()


def make_ascending_tokens(batch_size, length):
    return torch.tensor([*range(4, 4 + length), EOS]).repeat(batch_size, 1)


def test_add_noise_matches_reference_exactly(device, seed):
    tokens = sample_sentences(random_int(1, 40), random_int(2, 150), VOCAB_SIZE, min_length=0)
    word_starts, ids = torch.rand(3, VOCAB_SIZE) < 0.6, torch.randint(2**40, (len(tokens),))
    noise = NoiseConfig(random_int(0, 12) / 2, float(torch.rand(())), float(torch.rand(())))
    actual, expected = run_kernel_and_reference(
        lambda: apply_noise(tokens, noise, device, word_starts, 2**35 + seed, ids)
    )
    assert torch.equal(actual, expected)
    assert torch.equal(actual, apply_noise(tokens, noise, "cpu", word_starts, 2**35 + seed, ids))


@pytest.mark.parametrize("window", [0, 1, 2, 3, 5])
def test_add_noise_displacement_is_less_than_window(device, window):
    tokens = make_ascending_tokens(3000, 20)
    output = apply_noise(tokens, NoiseConfig(window, 0, 0), device)
    assert torch.equal(output[:, :-1].sort().values, tokens[:, :-1])
    assert (output - tokens).abs().max() == max(window - 1, 0)


def test_add_noise_swap_rate_matches_uniform_offsets(device):
    # P(U1 - U2 > 1) for offsets uniform on [0, 3) is (2/3)^2 / 2.
    output = apply_noise(make_ascending_tokens(20_000, 2), NoiseConfig(3, 0, 0), device)
    assert (output[:, 0] == 5).float().mean() == pytest.approx(2 / 9, abs=0.01)


def test_add_noise_drops_and_masks_at_requested_rates(device):
    output = apply_noise(make_ascending_tokens(2000, 40), NoiseConfig(3, 0.25, 0.1), device)
    kept = (output > EOS).sum()
    assert kept / 80_000 == pytest.approx(0.75, abs=0.006)
    assert (output == MASK).sum() / kept == pytest.approx(0.1, abs=0.006)
    lengths = (output > EOS).sum(1).float()
    assert lengths.var() == pytest.approx(40 * 0.25 * 0.75, rel=0.12)  # independent draws


def test_add_noise_preserves_whole_words(device):
    word_starts = (torch.arange(VOCAB_SIZE) % 3 == 1)[None]  # 4 5 6, 7 8 9, ...
    for row in apply_noise(
        make_ascending_tokens(200, 30), NoiseConfig(3, 0.2, 0.2), device, word_starts
    ):
        text = truncate_at_eos(row)
        for word in (text[start : start + 3] for start in range(0, len(text), 3)):
            assert word == [MASK] * 3 or (
                word[0] % 3 == 1 and word == [word[0] + i for i in range(3)]
            )
        assert [key for key, _ in groupby(row.tolist()[len(text) :])] in ([EOS], [EOS, PAD])


def test_add_noise_keeps_one_uniformly_sampled_word(device):
    output = apply_noise(make_ascending_tokens(4000, 4), NoiseConfig(0, 1, 0), device)
    assert (output[:, 1] == EOS).all()
    assert all(900 < count < 1100 for count in map(Counter(output[:, 0].tolist()).get, range(4, 8)))


def test_add_noise_keeps_eos_of_empty_sentence(device):
    assert apply_noise(torch.tensor([[EOS, PAD]]), NoiseConfig(3, 1, 1), device).tolist() == [
        [EOS, PAD]
    ]


def test_add_noise_is_independent_of_batch(device):
    tokens = make_ascending_tokens(50, 30)
    full_batch = apply_noise(tokens, NoiseConfig(), device)
    assert torch.equal(
        full_batch[20:], apply_noise(tokens[20:], NoiseConfig(), device, ids=torch.arange(20, 50))
    )
    assert (full_batch != apply_noise(tokens, NoiseConfig(), device, seed=2)).any(1).all()


def test_add_noise_rejects_invalid_arguments():
    with pytest.raises(ValueError, match=r"tokens must be torch\.int64"):
        apply_noise(make_ascending_tokens(2, 3).int(), NoiseConfig())
    with pytest.raises(ValueError, match="contiguous"):
        apply_noise(make_ascending_tokens(2, 5)[:, ::2], NoiseConfig())
    with pytest.raises(InputError, match="drop and blank"):
        NoiseConfig(drop_probability=1.5)
