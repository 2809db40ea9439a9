"""The flags that all of the plugin's tasks have."""

from dataclasses import dataclass, field
from typing import Any, Optional

from fairseq.dataclass import ChoiceEnum, FairseqDataclass
from omegaconf import MISSING

from fairseq_umt.ops.device import PRECISIONS

PrecisionChoice: Any = ChoiceEnum(list(PRECISIONS))


def create_flag(default: Any, help: str, **metadata: str) -> Any:
    """Returns a dataclass field that fairseq turns into a command-line flag."""
    return field(default=default, metadata={"help": help, **metadata})


@dataclass
class UmtTaskConfig(FairseqDataclass):
    """The flags that all tasks share."""

    data: str = create_flag(MISSING, "a data directory from `fairseq-umt prepare`")
    langs: Optional[str] = create_flag(None, "comma-separated languages to train on (default: all)")
    source_lang: Optional[str] = create_flag(
        None, "language to translate from", argparse_alias="-s"
    )
    target_lang: Optional[str] = create_flag(
        None, "language to translate into", argparse_alias="-t"
    )
    pretrained: Optional[str] = create_flag(
        None, "a checkpoint, model directory or hub name to initialize from"
    )
    freeze: Optional[str] = create_flag(None, "comma-separated parts that are not trained")
    precision: PrecisionChoice = create_flag(
        "auto", "dtype of matrix products; auto is bf16 where that is faster"
    )
    no_cuda_graphs: bool = create_flag(False, "launch each GPU kernel from Python")
