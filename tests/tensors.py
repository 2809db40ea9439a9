"""Random inputs, and comparisons of an op with its reference."""

from dataclasses import replace

import torch

from fairseq_umt.data.symbols import EOS, PAD
from fairseq_umt.nn.config import TransformerConfig
from fairseq_umt.nn.transformer import Transformer
from fairseq_umt.ops import native


def random_int(low, high):
    return int(torch.randint(low, high + 1, ()))


def sample_sentences(batch_size, seq_len, vocab_size, min_length=1):
    """Returns tokens `[batch_size, seq_len]` with EOS and padding; row 0 has no padding."""
    tokens = torch.randint(4, vocab_size - 1, (batch_size, seq_len))
    for row in range(batch_size):
        length = random_int(min_length, seq_len - 1) if row else seq_len - 1
        tokens[row, length:] = PAD
        tokens[row, length] = EOS
    return tokens


def truncate_at_eos(row):
    """Returns the tokens of `row` before its first EOS."""
    row = row.tolist()
    return row[: row.index(EOS)]


def build_tiny_model(vocab_size=40, **changes):
    config = TransformerConfig.from_dimensions(
        vocab_size, num_languages=2, num_layers=2, embed_dim=32, num_heads=2
    )
    return Transformer(replace(config, **changes)).eval()


def run_kernel_and_reference(compute):
    """Returns the results of `compute` with kernels and with references, from the same seed."""
    seed = random_int(0, 10**6)
    torch.manual_seed(seed)
    actual = compute()
    torch.manual_seed(seed)
    with native.use_references():
        return actual, compute()


def assert_close(actual, expected, dtype):
    """Asserts that each tensor's relative 2-norm error is within the tolerance of `dtype`."""
    tolerance = 1e-4 if dtype == torch.float32 else 3e-2
    for actual_tensor, expected_tensor in zip(actual, expected, strict=True):
        error = (actual_tensor.double() - expected_tensor.double()).norm()
        assert error <= tolerance * expected_tensor.double().norm() + 1e-5
