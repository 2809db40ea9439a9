"""The architecture of a Transformer."""

from dataclasses import dataclass

from fairseq_umt.errors import InputError

# (layers in each stack, embed_dim, num_heads)
PRESETS = {
    "umt_nano": (2, 96, 3),
    "umt_tiny": (2, 192, 4),
    "umt_small": (3, 256, 4),
    "umt_base": (6, 512, 8),
    "umt_big": (6, 1024, 8),
}


@dataclass(frozen=True)
class TransformerConfig:
    """The sizes and options that determine a Transformer's parameters and its forward pass."""

    vocab_size: int
    num_languages: int  # rows of the language embedding; 0 for none
    encoder_layers: int
    decoder_layers: int  # 0 for an encoder-only model
    embed_dim: int
    num_heads: int
    ffn_dim: int
    embedding_scale: float
    max_positions: int = 512
    activation: str = "relu"
    post_norm: bool = False
    norm_epsilon: float = 1e-5
    leading_bos: bool = False  # whether BOS is prepended to the encoder's input
    head_transform: bool = False  # whether a dense layer and a norm precede the masked-LM output
    embedding_norm: bool = True  # may be False only in a post-norm model
    source_vocab_size: int = 0  # 0 if the encoder shares the decoder's embeddings
    tied_output: bool = True

    def __post_init__(self) -> None:
        if self.num_heads < 1 or self.embed_dim < 1 or self.embed_dim % self.num_heads:
            raise InputError(
                f"--width ({self.embed_dim}) must be a positive multiple of "
                f"--heads ({self.num_heads})"
            )

    @property
    def max_source_length(self) -> int:
        """The maximum number of source tokens, including EOS."""
        return self.max_positions - self.leading_bos

    def get_embedding_names(self, is_source: bool) -> tuple[str, str]:
        """Returns the parameter names of one side's token and position embeddings."""
        if is_source and self.source_vocab_size:
            return "source_embeddings", "source_positions"
        return "token_embeddings", "position_embeddings"

    @classmethod
    def from_dimensions(
        cls, vocab_size: int, num_languages: int, num_layers: int, embed_dim: int, num_heads: int
    ) -> "TransformerConfig":
        """Returns a pre-norm encoder-decoder config with `num_layers` in each stack."""
        return cls(
            vocab_size,
            num_languages,
            encoder_layers=num_layers,
            decoder_layers=num_layers,
            embed_dim=embed_dim,
            num_heads=num_heads,
            ffn_dim=4 * embed_dim,
            embedding_scale=embed_dim**0.5,
        )
