import numpy as np
import torch

from fairseq_umt.data.corpus import Corpus
from fairseq_umt.data.samplers import BatchLimits
from fairseq_umt.data.symbols import EOS, PAD
from fairseq_umt.data.translation import ObjectiveDataset, build_translation_epoch


def build_corpus(size, max_length, seed=0):
    """Sentence i repeats the token i + 4."""
    lengths = np.random.default_rng(seed).integers(1, max_length, size)
    return Corpus.from_sentences([[index + 4] * length for index, length in enumerate(lengths)])


def build_batches(datasets, limits, epoch=1):
    return [
        build_batch()["blocks"]
        for build_batch in build_translation_epoch(datasets, 511, limits, 1, epoch)
    ]


def test_build_translation_epoch_covers_corpora_within_limits(seed):
    large, small = build_corpus(900, 60, seed), build_corpus(130, 20, seed)
    datasets = [ObjectiveDataset("a", large, 0, (1,)), ObjectiveDataset("b", small, 1, (0,))]
    batches = build_batches(datasets, BatchLimits(300, 25))
    for name, source in (("a", large), ("b", small)):
        blocks = [batch[name]["target"] for batch in batches]
        assert all(block.numel() <= 300 and len(block) <= 25 for block in blocks)
        assert len({block.shape for block in blocks}) == len({block.shape[1] for block in blocks})
        seen = {tuple(row[row != PAD].tolist()) for block in blocks for row in block}
        assert seen == {(*ids, EOS) for ids in source.iter_sentences(np.arange(len(source)))}


def test_build_translation_epoch_is_deterministic_per_epoch():
    datasets = [ObjectiveDataset("a", build_corpus(500, 9), 0, (1,))]
    first, repeated, second = (
        torch.cat([batch["a"]["ids"] for batch in build_batches(datasets, BatchLimits(99), epoch)])
        for epoch in (1, 1, 2)
    )
    assert torch.equal(first, repeated)
    assert not torch.equal(first, second)


def test_build_translation_epoch_limits_repeats_of_parallel_data():
    datasets = [
        ObjectiveDataset("mono", build_corpus(5000, 9), 0, (1,)),
        ObjectiveDataset("pairs", build_corpus(50, 9, 1), 0, (1,), build_corpus(50, 9, 2)),
    ]
    blocks = [batch["pairs"] for batch in build_batches(datasets, BatchLimits(2000))]
    assert all(torch.equal(block["source"][:, 0], block["target"][:, 0]) for block in blocks)
    assert 200 <= sum(len(block["ids"]) for block in blocks) < 250


def test_build_translation_epoch_cycles_source_languages():
    datasets = [ObjectiveDataset("a", build_corpus(600, 9), 1, (0, 2))]
    blocks = [
        batch["a"] for epoch in (1, 2) for batch in build_batches(datasets, BatchLimits(500), epoch)
    ]
    rows = torch.cat(
        [torch.cat([block["ids"][:, None], block["languages"]], 1) for block in blocks]
    )
    assert {*map(tuple, rows.tolist())} == {
        (id_, source_language, 1) for id_ in range(600) for source_language in (0, 2)
    }
