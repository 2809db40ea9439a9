import torch
from tensors import random_int, run_kernel_and_reference, sample_sentences

from fairseq_umt.data.symbols import EOS, PAD
from fairseq_umt.ops.back_translation import build_back_translation_batch, compute_unigram_costs


def test_batch_translations_matches_reference_exactly(device, seed):
    batch_size, step_count, vocab_size = random_int(1, 50), random_int(1, 140), random_int(8, 90)
    inputs = (
        torch.randint(EOS, vocab_size, (batch_size, step_count)),
        torch.randint(step_count + 3, (batch_size,)),
        sample_sentences(batch_size, random_int(2, 30), vocab_size),
        torch.randint(3, (batch_size, 2)),
        compute_unigram_costs(torch.randint(100, (3, vocab_size))),
    )
    actual, expected = run_kernel_and_reference(
        lambda: build_back_translation_batch(*(x.to(device) for x in inputs))
    )
    assert torch.equal(actual.tokens, expected.tokens)
    assert torch.equal(actual.statistics, expected.statistics)


def test_batch_translations_truncates_and_computes_statistics(device):
    # Tokens 4 and 5 belong to language 0, tokens 6 and 7 to language 1.
    counts = torch.tensor([[0, 0, 0, 0, 9, 9, 0, 0], [0, 0, 0, 0, 0, 0, 9, 9]])
    generated = torch.tensor([[6, EOS, 7, EOS], [4, 5, 6, 7], [7, 7, 4, 7]])
    originals = torch.tensor([[4, 5, EOS], [4, EOS, PAD], [4, 5, EOS]])
    inputs = (
        generated,
        torch.tensor([4, 3, 4]),
        originals,
        torch.tensor([[0, 1]] * 3),
        compute_unigram_costs(counts),
    )
    tokens, statistics = build_back_translation_batch(*(x.to(device) for x in inputs))
    assert tokens.tolist() == [[6, EOS, PAD, PAD, PAD], [4, 5, 6, EOS, PAD], [7, 7, 4, 7, EOS]]
    assert statistics.tolist() == [[1, 0, 0], [3, 1, 1], [4, 1, 0]]
