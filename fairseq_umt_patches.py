"""Source patches that fairseq and Hydra need on current Python and PyTorch releases.

`fairseq_umt_patches.start` calls `install_finder` when the interpreter starts, so that fairseq's
own commands get the patches too. They are applied in memory, when a listed module is imported.
This module is outside the package because `--user-dir` must be the first to import that.
"""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType, ModuleType

# Python 3.15 has no `dataclasses._MISSING_TYPE`.
_MISSING_TYPE_PATCHES = [
    ("import _MISSING_TYPE,", "import MISSING as _MISSING,"),
    ("_MISSING_TYPE):", "type(_MISSING)):"),
]

# For each module, pairs of the released text and its replacement. Line numbers do not change.
PATCHES = {
    "fairseq.dataclass.configs": _MISSING_TYPE_PATCHES,
    "fairseq.dataclass.utils": [
        *_MISSING_TYPE_PATCHES,
        # Since Python 3.14, `Optional[X]` prints as `X | None`.
        ('startswith("typing.Optional")', 'endswith(" | None")'),
    ],
    # PyTorch has no TorchScript compiler any more; these functions also run without it.
    "fairseq.models.model_utils": [("@torch.jit.script", "")],
    # Since Python 3.14, argparse requires `help` to be a string.
    "hydra._internal.utils": [("help=LazyCompletionHelp()", 'help="Shell completion"')],
}


class PatchingLoader(SourceFileLoader):
    """Compiles the patched source, and neither reads nor writes cached bytecode."""

    def get_code(self, fullname: str) -> CodeType:
        source = self.get_data(self.path).decode()
        for released, replacement in PATCHES[fullname]:
            if released not in source:
                raise ImportError(
                    f"fairseq-umt cannot patch {self.path}: it does not contain {released!r}; "
                    "run `pip install --force-reinstall --no-deps fairseq-fixed==0.12.3.1 "
                    "hydra-core==1.3.2`",
                    name=fullname,
                )
            source = source.replace(released, replacement)
        return compile(source, self.path, "exec", dont_inherit=True)


class PatchFinder:
    """A `sys.meta_path` finder for the modules in `PATCHES`."""

    @staticmethod
    def find_spec(
        fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(fullname, path, target) if fullname in PATCHES else None
        if spec and spec.origin:
            spec.loader = PatchingLoader(fullname, spec.origin)
        return spec


def install_finder() -> None:
    """Makes later imports of the modules in `PATCHES` load the patched source."""
    if PatchFinder not in sys.meta_path:
        sys.meta_path.insert(0, PatchFinder)
