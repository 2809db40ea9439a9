import pytest
import torch
from fairseq.data import Dictionary
from fairseq.sequence_generator import SequenceGenerator
from tensors import build_tiny_model, sample_sentences, truncate_at_eos

from fairseq_umt.data.symbols import BOS, EOS, PAD, UNK
from fairseq_umt.generation.beam_search import BeamSearch
from fairseq_umt.generation.greedy import LengthLimit, build_allowed_token_mask, generate_tokens
from fairseq_umt.ops.next_token import SamplingConfig
from fairseq_umt.tasks.fairseq_adapter import FairseqModelAdapter

VOCAB_SIZE = 20


@pytest.fixture
def model(device, seed):
    """Random, but with varied output that ends at varied lengths."""
    model = build_tiny_model(VOCAB_SIZE).prepare_for_inference(torch.float32)
    model.decoder.layers[-1].feed_forward_norm.weight.normal_(std=1.5)
    model.position_embeddings.normal_(std=0.3)
    model.output_bias[EOS] = 1
    return model.to(device)


def decode_greedily(model, source, limit):
    ids = torch.arange(len(source), device=source.device)
    allowed = build_allowed_token_mask(model).repeat(2, 1)
    encoded = model.encode(source, ids * 0)
    generated, limits = generate_tokens(
        model, encoded, ids * 0 + 1, limit, allowed, ids, SamplingConfig(0, ids[:1])
    )
    rows = torch.nn.functional.pad(generated, (0, 1), value=EOS)
    return [truncate_at_eos(row)[:limit] for row, limit in zip(rows, limits.tolist(), strict=True)]


@pytest.mark.parametrize(("size", "penalty"), [(1, 1.0), (3, 1.0), (5, 0.5)])
def test_beam_search_matches_fairseq_sequence_generator(model, device, size, penalty):
    source = sample_sentences(30, 8, VOCAB_SIZE).to(device)
    dictionary = Dictionary()
    for token in range(4, VOCAB_SIZE):
        dictionary.add_symbol(str(token))
    generator = SequenceGenerator(
        [FairseqModelAdapter(model, dictionary, 0, 1)], dictionary, size, 0, 9, len_penalty=penalty
    )
    expected = generator.generate(
        None, {"net_input": {"src_tokens": source, "src_lengths": (source != PAD).sum(1)}}
    )
    actual = BeamSearch(size, penalty, LengthLimit(0, 9))(model, source, 0, 1)
    for actual_hypotheses, expected_hypotheses in zip(actual, expected, strict=True):
        assert [hypothesis.tokens.tolist() for hypothesis in actual_hypotheses] == [
            hypothesis["tokens"].tolist() for hypothesis in expected_hypotheses
        ]
        assert [hypothesis.score for hypothesis in actual_hypotheses] == pytest.approx(
            [float(hypothesis["score"]) for hypothesis in expected_hypotheses], abs=1e-3
        )
        torch.testing.assert_close(
            actual_hypotheses[0].log_probabilities,
            expected_hypotheses[0]["positional_scores"].cpu(),
            atol=1e-3,
            rtol=0,
        )


def test_generate_tokens_matches_beam_size_one(model, device):
    source, limit = sample_sentences(60, 12, VOCAB_SIZE).to(device), LengthLimit(1.3, 2)
    beams = BeamSearch(1, limit=limit)(model, source, 0, 1)
    assert decode_greedily(model, source, limit) == [
        truncate_at_eos(best.tokens) for (best,) in beams
    ]


def test_generate_tokens_stops_at_length_limit_without_eos(device):
    model = build_tiny_model(VOCAB_SIZE).prepare_for_inference(torch.float32).to(device)
    model.output_bias[[EOS]] = -1e4
    model.output_bias[[BOS, PAD, UNK, -1]] = 1e3
    source = sample_sentences(20, 30, VOCAB_SIZE).to(device)
    outputs = decode_greedily(model, source, LengthLimit(1.5, 5))
    assert [len(output) for output in outputs] == [
        int(1.5 * n + 5) for n in (source != PAD).sum(1).tolist()
    ]
    assert all(UNK < token < VOCAB_SIZE - 1 for output in outputs for token in output)


def test_beam_search_larger_than_vocabulary_has_no_duplicates(device):
    model = build_tiny_model(vocab_size=7).prepare_for_inference(torch.float32).to(device)
    (hypotheses,) = BeamSearch(10, limit=LengthLimit(0, 2))(
        model, sample_sentences(1, 4, 7).to(device), 0, 1
    )
    assert sorted(truncate_at_eos(hypothesis.tokens) for hypothesis in hypotheses) == [
        [4],
        [4, 4],
        [4, 5],
        [5],
        [5, 4],
        [5, 5],
    ]
