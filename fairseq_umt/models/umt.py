"""The Transformer as a fairseq model, and its presets."""

from dataclasses import dataclass, field
from typing import Optional

from fairseq.dataclass import FairseqDataclass
from fairseq.models import BaseFairseqModel, register_model, register_model_architecture

from fairseq_umt.checkpoints.checkpoint import CheckpointMetadata
from fairseq_umt.errors import InputError
from fairseq_umt.nn.config import PRESETS
from fairseq_umt.nn.transformer import Transformer


@dataclass
class UmtConfig(FairseqDataclass):
    """The model's flags. A size that is None comes from the preset or the initial checkpoint."""

    dropout: float = field(
        default=0.1, metadata={"help": "dropout probability of embeddings and sublayer outputs"}
    )
    layers: Optional[int] = field(default=None, metadata={"help": "layers in each stack"})
    width: Optional[int] = field(default=None, metadata={"help": "embedding dimension"})
    heads: Optional[int] = field(default=None, metadata={"help": "attention heads"})


def get_requested_dimensions(cfg: UmtConfig) -> dict[str, int]:
    """Returns the sizes that `--arch` and its flags specify, keyed by flag name."""
    names = "layers", "width", "heads"
    preset = dict(zip(names, PRESETS.get(cfg._name, ()), strict=False))
    return preset | {name: getattr(cfg, name) for name in names if getattr(cfg, name)}


@register_model("umt", dataclass=UmtConfig)
class UmtModel(Transformer, BaseFairseqModel):
    """Built by the task, which has the vocabulary, the languages and the initial checkpoint."""

    def __init__(self, metadata: CheckpointMetadata, dropout: float) -> None:
        if not 0 <= dropout < 1:
            raise InputError(f"--dropout must be in the range [0, 1), got {dropout}")
        super().__init__(metadata.config, dropout)
        self.languages = metadata.languages

    @classmethod
    def build_model(cls, cfg: UmtConfig, task: object) -> "UmtModel":
        """Raises `InputError`: only tasks from outside the plugin call this."""
        raise InputError(f"--arch {cfg._name} needs one of fairseq-umt's tasks")

    def max_positions(self) -> int:
        """Returns the maximum sequence length in tokens."""
        return self.config.max_positions


for _preset in PRESETS:
    register_model_architecture("umt", _preset)(lambda cfg: None)
