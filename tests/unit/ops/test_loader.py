from pathlib import Path

import pytest

from fairseq_umt.ops import loader, native
from fairseq_umt.ops.source_hash import hash_sources


@pytest.fixture
def checkout(tmp_path):
    """The package directory of a checkout that has sources and no binary."""
    for name in ("csrc", "fairseq_umt"):
        (tmp_path / "checkout" / name).mkdir(parents=True)
    (tmp_path / "checkout/csrc/kernel.h").write_text("// version 1")
    return tmp_path / "checkout/fairseq_umt"


@pytest.fixture
def installed_package(tmp_path, monkeypatch):
    site_packages = tmp_path / "site-packages"
    for name in ("fairseq_umt", "fairseq_umt-0.dist-info"):
        (site_packages / name).mkdir(parents=True)
    (site_packages / "fairseq_umt-0.dist-info/METADATA").write_text("Name: fairseq-umt\n")
    monkeypatch.syspath_prepend(site_packages)
    return site_packages / "fairseq_umt"


def write_binary(package_directory, checkout):
    binary = package_directory / Path(native.load_extension().__file__).name
    binary.write_bytes(b"\0" + hash_sources(checkout.parent / "csrc").encode() + b"\0")
    return binary


def test_extension_contains_hash_of_repository_sources():
    assert native.load_extension().source_hash == hash_sources(Path(__file__).parents[3] / "csrc")


@pytest.mark.parametrize("location", ["checkout", "installed_package"])
def test_find_extension_requires_matching_sources(checkout, location, request, caplog):
    binary = write_binary(request.getfixturevalue(location), checkout)
    assert loader.find_extension(checkout) == binary
    (checkout.parent / "csrc/kernel.h").write_text("// version 2")
    assert loader.find_extension(checkout) is None
    assert f"ignoring {binary}" in caplog.text and "pip install ." in caplog.text


def test_find_extension_skips_stale_in_place_build(checkout, installed_package):
    write_binary(checkout, checkout)
    (checkout.parent / "csrc/added.cu").touch()
    expected = write_binary(installed_package, checkout)
    assert loader.find_extension(checkout) == expected


def test_find_extension_without_sources_uses_only_own_binary(checkout, installed_package, tmp_path):
    binary = write_binary(installed_package, checkout)
    assert loader.find_extension(installed_package) == binary
    assert loader.find_extension(tmp_path / "copy/fairseq_umt") is None
