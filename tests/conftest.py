import io
import logging
import os
import random
import sys
from functools import cache

import pytest
import torch
from commands import build_mono_flags, format_file_pair, run_command, run_training

from fairseq_umt.cli import main
from fairseq_umt.ops import layout, native
from fairseq_umt.pipelines.demo.grammar import LANGUAGES, Grammar

# Each core has a worker, so the tests and the commands that they start take one thread each.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def pytest_addoption(parser):
    parser.addoption("--fuzz", type=int, default=200, help="damaged copies of each kind of file")


@pytest.fixture(params=["cpu", "cpu-padded", pytest.param("cuda", marks=needs_gpu)])
def device(request, monkeypatch):
    """`cpu-padded` takes the GPU's path, with its fixed shapes, on the CPU."""
    if request.param == "cpu-padded":
        monkeypatch.setattr(layout, "PACKING_DEVICES", set())
    device = torch.device(request.param.removesuffix("-padded"))
    assert native.are_all_kernels_enabled(device), (
        "without the kernels, references would be tested against themselves"
    )
    return device


@pytest.fixture(params=[torch.float32, torch.bfloat16], ids=["fp32", "bf16"])
def dtype(request):
    return request.param


@pytest.fixture(params=range(6))
def seed(request):
    torch.manual_seed(request.param)
    return request.param


@pytest.fixture(autouse=True)
def _reset_logging():
    """A command that ran in this process leaves the logger bound to its test's stderr."""
    logger = logging.getLogger("fairseq_umt")
    logger.handlers, logger.propagate = [], True


@pytest.fixture(autouse=True)
def _seed_generators():
    random.seed(0)
    torch.manual_seed(0)


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Calls `fairseq-umt` in this process and in `tmp_path`, which saves its start-up."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, stdin=b"", fails=False):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        status, output = main([*map(str, arguments)]), capsys.readouterr()
        assert bool(status) == fails, output.err
        return output.err if fails else output.out

    return run


@pytest.fixture(scope="session")
def text(tmp_path_factory):
    """The demo's languages: `mono`, and aligned `pairs`, `valid` and `test`. No frame recurs."""
    directory, grammar = tmp_path_factory.mktemp("text"), Grammar(seed=1)
    frames = iter(grammar.sample_frames(15_200))
    for name, count in (("pairs", 3000), ("valid", 100), ("test", 100), ("mono", 6000)):
        split_frames = []
        for language in LANGUAGES:
            split_frames = (
                split_frames
                if split_frames and name != "mono"
                else [next(frames) for _ in range(count)]
            )
            lines = (f"{grammar.realize_frame(frame, language)}\n" for frame in split_frames)
            (directory / f"{name}.{language}").write_text("".join(lines))
    return directory


@pytest.fixture(scope="session")
def data(text, tmp_path_factory):
    """A data directory with real pairs and references."""
    directory = tmp_path_factory.mktemp("prepared") / "data"
    pairs = (
        "--parallel",
        format_file_pair(text, "pairs"),
        "--valid",
        format_file_pair(text, "valid"),
        "--test",
        format_file_pair(text, "test"),
    )
    run_command(
        "fairseq-umt",
        "prepare",
        *build_mono_flags(text),
        *pairs,
        "--vocab-size",
        500,
        "--out",
        directory,
    )
    return directory


@pytest.fixture(scope="session")
def mono_data(text, tmp_path_factory):
    directory = tmp_path_factory.mktemp("prepared") / "mono"
    run_command(
        "fairseq-umt", "prepare", *build_mono_flags(text), "--vocab-size", 400, "--out", directory
    )
    return directory


@pytest.fixture(scope="session")
def translator(data, tmp_path_factory):
    """A checkpoint that translates well in both directions."""
    directory = tmp_path_factory.mktemp("translator")
    pairs_only = "--denoising-weight", 0, "--back-translation-weight", 0
    schedule = "--max-update", 700, "--decay-updates", 700, "--warmup-updates", 50, "--dropout", 0
    run_training(
        data, directory, *pairs_only, *schedule, "--validate-interval", 99, "--save-interval", 99
    )
    return directory / "checkpoint_best.pt"


@pytest.fixture(scope="session")
def hugging_face(text, tmp_path_factory):
    """The directory of a tiny random model of a family."""
    from families import save_tiny_encoder

    lines = [
        line for name in LANGUAGES for line in (text / f"valid.{name}").read_text().splitlines()
    ]
    return cache(lambda family: save_tiny_encoder(family, lines, tmp_path_factory.mktemp(family)))


@pytest.fixture(scope="session")
def marian(text, tmp_path_factory):
    """The directory of a tiny random Marian model, with one embedding matrix or two."""
    from families import save_tiny_marian

    lines = [(text / f"valid.{name}").read_text().splitlines() for name in ("avo", "ulmi")]
    return cache(lambda shared: save_tiny_marian(*lines, tmp_path_factory.mktemp("marian"), shared))
