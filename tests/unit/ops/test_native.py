from contextlib import nullcontext

import pytest
import torch

from fairseq_umt.ops import native


def make_margin_parameters():
    return {
        "min_denominator": 0.05,
        "k": 2,
        "batch_size": 2,
        "margins": torch.zeros(2),
        "group_ids": torch.zeros(2, dtype=torch.int64),
        "cosines": torch.tensor([[0.75, 0.25], [0.25, 0.25]]),
    }


def test_launch_binds_parameters_by_name():
    parameters = make_margin_parameters()  # in reverse order of the struct's fields
    native.launch("batch_margins", 2, **parameters)
    assert parameters["margins"].tolist() == [1.5, 1]


def test_launch_rejects_missing_and_unknown_parameters():
    parameters = make_margin_parameters()
    with pytest.raises(TypeError, match=r"takes 6 parameters, not 7.*'top_k'"):
        native.launch("batch_margins", 2, **parameters, top_k=2)
    del parameters["k"]
    with pytest.raises(TypeError, match="batch_margins requires the parameter k"):
        native.launch("batch_margins", 2, **parameters)


@pytest.mark.parametrize("architecture", [0, 75, 80])
def test_list_built_kernels_follows_architecture_of_build(architecture, monkeypatch, caplog):
    module = native.load_extension()
    monkeypatch.setattr(module, "has_cuda", True)
    monkeypatch.setattr(module, "get_cuda_architecture", lambda: architecture)
    monkeypatch.setattr(native, "select_device", nullcontext)
    monkeypatch.setattr(torch.cuda, "synchronize", lambda: None)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: "Test GPU")
    kernels = native.list_built_kernels.__wrapped__(torch.device("cuda", 0))
    assert ("noise" in kernels) == (architecture > 0)
    assert ("attention_tensor_cores" in kernels) == (architecture >= 80)
    assert ("Test GPU cannot load" in caplog.text) == (architecture == 0)


def test_can_launch_does_not_verify_during_graph_capture(monkeypatch):
    monkeypatch.setattr(native, "_verified_kernels", {})
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: True)
    assert not native.can_launch(torch.device("cuda", 0), "noise")
    assert native._verified_kernels == {}
