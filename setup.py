"""Builds the extension with ninja, including the CUDA kernels if nvcc is found."""

import os
import runpy
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import ninja
import pybind11
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.command.build_py import build_py

SOURCES = Path("csrc")
# Sums may be reordered, which allows vectorization; NaN and infinity keep their semantics.
MATH_FLAGS = ["-fassociative-math", "-fno-signed-zeros", "-fno-trapping-math", "-fno-math-errno"]
ON_MACOS = sys.platform == "darwin"


def find_nvcc():
    if os.environ.get("FAIRSEQ_UMT_CUDA") == "0":
        return None
    home = os.environ.get("CUDA_HOME", "/usr/local/cuda")
    return shutil.which("nvcc") or shutil.which("nvcc", path=f"{home}/bin")


class BuildWithNinja(build_ext):
    def build_extension(self, extension):
        nvcc = find_nvcc()
        compiler = shlex.split(os.environ.get("CXX", "c++"))
        common = ["-std=c++17", "-O3"]
        includes = [f"-I{pybind11.get_include()}", f"-I{sysconfig.get_path('include')}"]
        threads = [] if ON_MACOS else ["-fopenmp"]
        host = [
            *compiler,
            *common,
            *MATH_FLAGS,
            *threads,
            *includes,
            "-fPIC",
            "-fvisibility=hidden",
        ]
        hash_sources = runpy.run_path("fairseq_umt/ops/source_hash.py")["hash_sources"]
        definitions = [f'-DUMT_SOURCE_HASH="{hash_sources(SOURCES)}"']
        if nvcc:
            definitions.append("-DUMT_CUDA")
        objects = {
            "bindings.cpp": host + definitions,
            "smt/bindings.cpp": host,
        }
        link = [*compiler, *threads, *(["-undefined", "dynamic_lookup"] if ON_MACOS else [])]
        if nvcc:
            architecture = os.environ.get("FAIRSEQ_UMT_CUDA_ARCH", "all-major")
            objects["cuda/launch.cu"] = [nvcc, *common, f"-arch={architecture}", "-Xcompiler=-fPIC"]
            link = [nvcc, "-Xcompiler=-fopenmp"]  # nvcc locates its static runtime

        build_directory = Path(self.build_temp)
        build_directory.mkdir(parents=True, exist_ok=True)
        with open(build_directory / "build.ninja", "w") as file:
            writer = ninja.Writer(file, width=10_000)
            writer.rule("compile", "$tool -MD -MF $out.d -c $in -o $out", depfile="$out.d")
            writer.rule("link", "$tool -shared $in -o $out")
            for name, tool in objects.items():
                source = str((SOURCES / name).resolve())
                writer.build(f"{name}.o", "compile", source, variables={"tool": shlex.join(tool)})
            inputs = [f"{name}.o" for name in objects]
            writer.build("_C.so", "link", inputs, variables={"tool": shlex.join(link)})
        subprocess.run([shutil.which("ninja") or "ninja", "-C", build_directory], check=True)
        target = Path(self.get_ext_fullpath(extension.name))
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(build_directory / "_C.so", target)


class BuildWithStartFile(build_py):
    """Puts the PEP 829 start file at the root of the wheel, editable or not."""

    def run(self):
        super().run()
        install_directory = self.get_finalized_command("install").install_lib
        wheel_root = install_directory if self.editable_mode else self.build_lib
        self.copy_file("fairseq_umt_patches.start", wheel_root)


setup(
    ext_modules=[Extension("fairseq_umt._C", [str(SOURCES / "bindings.cpp")])],
    cmdclass={"build_ext": BuildWithNinja, "build_py": BuildWithStartFile},
)
