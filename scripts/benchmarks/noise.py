"""The noise kernel against fairseq's NoisingDataset, on one core."""

import numpy as np
import torch
from benchmarks.text import add_text_arguments, prepare_monolingual_data
from benchmarks.timing import time_function
from fairseq.data import Dictionary, NoisingDataset, data_utils

from fairseq_umt.data.samplers import BatchLimits, batch_by_length
from fairseq_umt.ops.noise import NoiseConfig, SentenceBatch, add_noise

_SENTENCE_COUNT = 10_000

add_arguments = add_text_arguments


def main(args, temp_directory):
    compare_noise(prepare_monolingual_data(args, temp_directory, 4000))


def compare_noise(data):
    """Both sides read the binaries on disk; the kernel takes batches of 2,400 tokens."""
    torch.set_num_threads(1)
    key = data.find_corpora("train", 1)[0]
    corpus, noise, seed = data.open_corpus(key), NoiseConfig(), torch.tensor([1])
    lengths = corpus.lengths[:_SENTENCE_COUNT]
    word_start_mask = torch.from_numpy(data.get_word_start_mask(key.languages))
    dictionary = Dictionary.load(str(data.path / "dict.txt"))
    dataset = NoisingDataset(
        data_utils.load_indexed_dataset(str(data.path / str(key)), dictionary),
        dictionary,
        seed=1,
        max_word_shuffle_distance=noise.shuffle_window,
        word_dropout_prob=noise.drop_probability,
        word_blanking_prob=noise.blank_probability,
    )

    def run_baseline():
        for index in range(len(lengths)):
            dataset[index]

    def run_kernel():
        for indices in batch_by_length(lengths, BatchLimits(2400)):
            arrays = corpus.get_padded_batch(indices), indices, np.zeros_like(indices)
            add_noise(SentenceBatch(*map(torch.from_numpy, arrays), word_start_mask, seed), noise)

    baseline_speed, speed = (
        lengths.sum() / min(time_function(function) for _ in range(3))
        for function in (run_baseline, run_kernel)
    )
    print(f"noise, tokens/s on one core: NoisingDataset {baseline_speed:,.0f}, kernel {speed:,.0f}")
    print(f"ratio: {speed / baseline_speed:.0f}x")
