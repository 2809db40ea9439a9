import importlib
import subprocess
import sys

import pytest

import fairseq_umt_patches


@pytest.fixture
def patched_module(tmp_path, monkeypatch):
    """The source file of a module with one patch."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "meta_path", [*sys.meta_path])
    monkeypatch.setitem(fairseq_umt_patches.PATCHES, "outdated", [("'old'", "'new'")])
    fairseq_umt_patches.install_finder()
    yield tmp_path / "outdated.py"
    sys.modules.pop("outdated", None)


def test_patch_applies_in_memory_only(patched_module):
    patched_module.write_text("VALUE = 'old'")
    assert importlib.import_module("outdated").VALUE == "new"
    assert [path.read_text() for path in patched_module.parent.iterdir()] == ["VALUE = 'old'"]


def test_patch_without_match_raises(patched_module):
    patched_module.write_text("VALUE = 'changed'")
    with pytest.raises(ImportError, match=r"cannot patch .*outdated\.py.*'old'"):
        importlib.import_module("outdated")


@pytest.mark.skipif(sys.version_info < (3, 15), reason="start files need Python 3.15")
def test_startup_installs_the_finder_and_imports_no_package(tmp_path):
    code = "import sys; print([name for name in sys.modules if name.startswith(('fair', 'hydra'))])"
    output = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert output == "['fairseq_umt_patches']\n"
