import numpy as np

from fairseq_umt.data.samplers import BatchLimits, batch_by_length, round_up_to_bucket


def test_round_up_to_bucket_limits_padding_and_bucket_count():
    assert all(size <= round_up_to_bucket(size) <= size * 1.125 for size in range(1, 5000))
    assert len({round_up_to_bucket(size) for size in range(1025, 2049)}) == 8


def test_batch_by_length_isolates_line_over_max_tokens():
    batches = batch_by_length(np.array([3, 50, 4, 5]), BatchLimits(10))
    assert [batch.tolist() for batch in batches] == [[1], [3, 2], [0]]
