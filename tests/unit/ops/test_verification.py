import pytest
import torch

from fairseq_umt.errors import InputError
from fairseq_umt.nn.cuda_graphs import can_capture_graph
from fairseq_umt.ops import native, verification
from fairseq_umt.ops.kernel_checks import KERNEL_CHECKS
from fairseq_umt.ops.margins import compute_batch_margins

CPU = torch.device("cpu")


@pytest.fixture
def reset_process(device, tmp_path, monkeypatch):
    """Starts with an empty cache. Calling it discards the in-memory results, as a restart does."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(native, "_verified_kernels", {})
    return native._verified_kernels.clear


def restrict_kernels(monkeypatch, *kernels):
    monkeypatch.setattr(native, "list_built_kernels", lambda device: frozenset(kernels))


def break_kernel(monkeypatch, kernel, **overrides):
    """Makes the real kernel run with wrong values for the parameters in `overrides`."""
    launch = getattr(native.load_extension(), kernel)
    monkeypatch.setattr(
        native.load_extension(), kernel, lambda config, values: launch(config, values | overrides)
    )


def raise_launch_error(*arguments):
    raise RuntimeError("CUDA launch failed: invalid argument")


def test_kernel_checks_cover_every_bound_kernel():
    module = native.load_extension()
    assert set(KERNEL_CHECKS) == {*module.cpu_kernels, *module.cuda_kernels}


def test_verify_kernels_launches_all_kernels_and_preserves_caller_state(device, reset_process):
    generators = [torch.default_generator, *torch.cuda.default_generators]
    states = [generator.get_state() for generator in generators]
    previous_counts = native.launch_counts.copy()
    with torch.inference_mode(), torch.autocast(device.type, torch.bfloat16):
        results = verification.verify_kernels(device)
        assert torch.is_inference_mode_enabled() and torch.is_autocast_enabled(device.type)
    assert results == dict.fromkeys(native.list_built_kernels(device))
    assert set(native.launch_counts - previous_counts) == set(results)
    for generator, state in zip(generators, states, strict=True):
        assert torch.equal(generator.get_state(), state)


@pytest.mark.parametrize("failure", ["wrong result", "launch error"])
def test_first_use_replaces_broken_kernel(device, reset_process, failure, monkeypatch, caplog):
    restrict_kernels(monkeypatch, "batch_margins", "indexed_dots")
    if failure == "wrong result":
        break_kernel(monkeypatch, "batch_margins", k=1)
    else:
        monkeypatch.setattr(native.load_extension(), "batch_margins", raise_launch_error)
    cosines = torch.tensor([[0.75, 0.25], [0.25, 0.25]], device=device)
    group_ids = torch.zeros(2, dtype=torch.int64, device=device)

    for is_cached in False, True:
        reset_process()
        caplog.clear()
        previous_counts = native.launch_counts.copy()
        assert compute_batch_margins(cosines, group_ids, 2).tolist() == [1.5, 1]
        assert (native.launch_counts == previous_counts) == is_cached
        assert caplog.text.count("failed verification") == 1
        assert "kernel batch_margins failed" in caplog.text
        assert native.can_launch(device, "indexed_dots")
        assert not native.are_all_kernels_enabled(device) and not can_capture_graph(device)


@pytest.mark.parametrize(
    ("kernel", "overrides"),
    [
        ("noise", {"shuffle_window": 1024}),
        ("mask", {"mask_fraction": 9000}),
        ("top_k_candidates_bfloat16", {"drop_probability": 0.01}),
        ("next_token_bfloat16", {"step": 0}),
        ("cached_attention_bfloat16", {"scale": 0.125}),
        ("add_norm_float32", {"epsilon": 0.01}),
        ("add_norm_backward_bfloat16", {"dropout_probability": 0.24}),
        ("cross_entropy_bfloat16", {"smoothing": 0.0}),
        ("attention_backward_bfloat16", {"causal": False}),
    ],
)
def test_verify_kernels_detects_wrong_parameter(kernel, overrides, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    dependencies = {kernel.replace("_backward", ""), "top_k_candidates_float32"}
    restrict_kernels(monkeypatch, kernel, *dependencies)
    break_kernel(monkeypatch, kernel, **overrides)
    failures = {name: text for name, text in verification.verify_kernels(CPU).items() if text}
    assert list(failures) == [kernel]
    assert "differs from the reference" in failures[kernel]


def test_verify_kernels_tolerates_corrupt_and_unwritable_cache(tmp_path, monkeypatch):
    restrict_kernels(monkeypatch, "batch_margins")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    verification.verify_kernels(CPU)
    [cache_path] = tmp_path.rglob("*.json")
    cache_path.write_text('{"batch_margins": "trunc')
    assert verification.verify_kernels(CPU) == {"batch_margins": None}
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache_path))  # a file, so mkdir fails
    assert verification.verify_kernels(CPU) == {"batch_margins": None}


def test_verify_kernels_does_not_cache_out_of_memory(tmp_path, monkeypatch):
    def raise_out_of_memory(*arguments):
        raise torch.OutOfMemoryError("CUDA out of memory")

    restrict_kernels(monkeypatch, "batch_margins")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with monkeypatch.context() as patch, pytest.raises(torch.OutOfMemoryError):
        patch.setattr(native.load_extension(), "batch_margins", raise_out_of_memory)
        verification.verify_kernels(CPU)
    assert verification.verify_kernels(CPU) == {"batch_margins": None}


def test_verify_kernels_resumes_after_unrecoverable_error(tmp_path, monkeypatch):
    restrict_kernels(monkeypatch, "batch_margins", "indexed_dots")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with monkeypatch.context() as patch, pytest.raises(InputError, match="kernel batch_margins"):

        def invalidate_context(*arguments):
            patch.setattr(verification, "_synchronize", raise_launch_error)
            raise_launch_error()

        patch.setattr(native.load_extension(), "batch_margins", invalidate_context)
        verification.verify_kernels(CPU)
    assert verification.select_verified_kernels(CPU) == {"indexed_dots"}


def test_doctor_fails_for_broken_kernel(command, tmp_path, monkeypatch):
    restrict_kernels(monkeypatch, "batch_margins")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert "batch_margins: ok" in command("doctor")
    break_kernel(monkeypatch, "batch_margins", k=1)
    command("doctor", fails=True)
    assert verification.select_verified_kernels(CPU) == set()
