import pytest
import torch
from tensors import assert_close, random_int, run_kernel_and_reference, sample_sentences

from fairseq_umt.data.symbols import PAD
from fairseq_umt.ops.attention import AttentionMetadata
from fairseq_umt.ops.cached_attention import cached_attention
from fairseq_umt.ops.layout import BatchLayout


def compute_exact_attention(queries, keys, values, head_count, causal):
    """Returns the float64 attention output `[query_count, embed_dim]` of one sentence."""
    queries, keys, values = (
        x.double().unflatten(1, (head_count, -1)) for x in (queries, keys, values)
    )
    scores = torch.einsum("qhd,khd->hqk", queries, keys) / queries.shape[2] ** 0.5
    if causal:
        scores = scores + torch.full_like(scores, -torch.inf).triu(1)
    return torch.einsum("hqk,khd->qhd", scores.softmax(2), values).flatten(1)


@pytest.mark.parametrize("kind", ["self", "causal", "cross"])
def test_attention_outputs_and_gradients_match_definition(device, dtype, seed, kind):
    batch_size, head_count = random_int(1, 9), random_int(1, 4)
    embed_dim = head_count * [8, 48, 64, 20, 128, 7][seed]
    queries, keys = (
        BatchLayout(
            (sample_sentences(batch_size, random_int(2, 50 + 15 * seed), 9) != PAD).to(device)
        )
        for _ in range(2)
    )
    keys = keys if kind == "cross" else queries
    shapes = (
        [(queries.flat_size, embed_dim), (keys.flat_size, 2 * embed_dim)]
        if kind == "cross"
        else [(queries.flat_size, 3 * embed_dim)]
    )
    inputs = [torch.randn(shape, device=device).to(dtype).requires_grad_() for shape in shapes]
    grad_output = torch.randn(int(queries.lengths.sum()), embed_dim, device=device)

    def append_gradients(outputs):
        return [outputs, *torch.autograd.grad((outputs * grad_output).sum(), inputs)]

    def compute():
        attended = AttentionMetadata(queries, keys, head_count, dtype, kind == "causal")(*inputs)
        return append_gradients(queries.unpack(attended)[queries.non_padding_mask])

    flat_queries, flat_keys, flat_values = (
        part for x in inputs for part in x.split(embed_dim, dim=1)
    )
    exact_outputs = []
    for row in range(batch_size):
        query_slots, key_slots = (
            layout.flat_indices[row, : layout.lengths[row]] for layout in (queries, keys)
        )
        exact_outputs.append(
            compute_exact_attention(
                flat_queries[query_slots],
                flat_keys[key_slots],
                flat_values[key_slots],
                head_count,
                kind == "causal",
            )
        )
    expected = append_gradients(torch.cat(exact_outputs))
    for actual in run_kernel_and_reference(compute):
        assert_close(actual, expected, dtype)


@pytest.mark.parametrize("has_new_key", [False, True])
def test_cached_attention_matches_reference(device, dtype, seed, has_new_key):
    batch_size, max_length, head_count = random_int(1, 20), random_int(1, 200), random_int(1, 4)
    embed_dim = head_count * [8, 48, 64, 20, 128, 200][seed]
    projected = torch.randn(batch_size, embed_dim * (3 if has_new_key else 1), device=device).to(
        dtype
    )
    initial_cache = torch.randn(batch_size * max_length, 2 * embed_dim, device=device).to(dtype)
    slots = torch.randperm(batch_size * max_length, device=device).view(batch_size, max_length)
    lengths = torch.randint(1, max_length + 1, (batch_size,), device=device)

    def compute():
        cache = initial_cache.clone()
        return cached_attention(projected, cache, slots, lengths, head_count), cache

    actual, expected = run_kernel_and_reference(compute)
    assert_close(actual[:1], expected[:1], dtype)
    assert torch.equal(actual[1], expected[1])
    assert torch.equal(actual[1], initial_cache) != has_new_key
