import pytest
import torch

from fairseq_umt.mining.approximate import _build_index

faiss = pytest.importorskip("faiss")


@pytest.fixture
def cloned_to(monkeypatch):
    """Mocks a faiss with two GPUs on rank 1, and lists the GPUs that indexes are cloned to."""
    devices = []

    def clone_index(index, options, gpus):
        devices.extend(gpus)
        return index

    monkeypatch.setattr(faiss, "get_num_gpus", lambda: 2)
    monkeypatch.setattr(faiss, "GpuMultipleClonerOptions", type("Options", (), {}), raising=False)
    monkeypatch.setattr(faiss, "index_cpu_to_gpus_list", clone_index)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 1)
    return devices


@pytest.mark.parametrize(
    ("dim", "code_size", "subvector_dim"),
    [(7, 3, 3), (100, 48, 3), (300, 64, 6), (768, 64, 12), (1024, 64, 16)],
)
def test_build_index_uses_gpu_code_sizes_on_device_of_rank(
    cloned_to, dim, code_size, subvector_dim
):
    index = _build_index(dim, list_count=100, probes=32, on_gpu=True)
    inverted_index = faiss.downcast_index(faiss.extract_index_ivf(index))
    assert (inverted_index.pq.M, inverted_index.pq.dsub) == (code_size, subvector_dim)
    assert (index.d, inverted_index.nprobe, cloned_to) == (dim, 32, [1])


def test_build_index_stays_on_cpu_above_gpu_probe_limit(cloned_to):
    index = _build_index(64, list_count=4000, probes=2049, on_gpu=True)
    assert (faiss.extract_index_ivf(index).nprobe, cloned_to) == (2049, [])
