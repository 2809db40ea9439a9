"""Adapts the model to fairseq's `SequenceGenerator`, for ensembles and other search options.

It decodes without a KV cache, so it is far slower than the plugin's beam search.
"""

import torch
from fairseq.data import Dictionary
from fairseq.dataclass.configs import GenerationConfig
from fairseq.models import FairseqDecoder, FairseqEncoder, FairseqEncoderDecoderModel
from omegaconf import DictConfig
from torch import Tensor

from fairseq_umt.data.symbols import BOS
from fairseq_umt.generation.greedy import build_allowed_token_mask
from fairseq_umt.nn.transformer import HiddenStates, Transformer
from fairseq_umt.ops.layout import BatchLayout

_FAIRSEQ_SEARCH_OPTIONS = (
    "sampling",
    "temperature",
    "constraints",
    "prefix_size",
    "no_repeat_ngram_size",
    "min_len",
    "match_source_len",
    "diverse_beam_groups",
    "diversity_rate",
    "score_reference",
    "lm_path",
)

EncoderOutput = tuple[
    Tensor, Tensor
]  # [batch_size, seq_len, embed_dim] states and non-padding mask


def needs_fairseq_search(args: DictConfig) -> bool:
    """Returns whether `args` sets an option that `BeamSearch` does not implement."""
    defaults = GenerationConfig()
    return any(getattr(args, name) != getattr(defaults, name) for name in _FAIRSEQ_SEARCH_OPTIONS)


class _Encoder(FairseqEncoder):
    def __init__(self, model: Transformer, dictionary: Dictionary, language: int) -> None:
        super().__init__(dictionary)
        self.model, self.language = model, language

    def forward(self, src_tokens: Tensor, **_: object) -> EncoderOutput:
        states, layout = self.model.encode(src_tokens, torch.full_like(src_tokens, self.language))
        return layout.unpack(states), layout.non_padding_mask

    def reorder_encoder_out(self, encoder_out: EncoderOutput, new_order: Tensor) -> EncoderOutput:
        return encoder_out[0][new_order], encoder_out[1][new_order]


class _Decoder(FairseqDecoder):
    def __init__(self, model: Transformer, dictionary: Dictionary, language: int) -> None:
        super().__init__(dictionary)
        self.model, self.language = model, language

    def forward(
        self, tokens: Tensor, encoder_out: EncoderOutput, **_: object
    ) -> tuple[Tensor, None]:
        previous = tokens.clone()
        previous[:, 0] = BOS  # fairseq starts from EOS
        layout = BatchLayout(encoder_out[1])
        source = HiddenStates(layout.pack(encoder_out[0]), layout)
        states, layout = self.model.decode(
            previous, torch.full_like(previous, self.language), source
        )
        return self.model.compute_logits(layout.unpack(states)), None

    def get_normalized_probs(
        self, net_output: tuple[Tensor, None], log_probs: bool, sample: object = None
    ) -> Tensor:
        scores = (
            net_output[0]
            .float()
            .log_softmax(-1)
            .masked_fill(~build_allowed_token_mask(self.model), -torch.inf)
        )
        return scores if log_probs else scores.exp()

    def max_positions(self) -> int:
        return self.model.config.max_positions


class FairseqModelAdapter(FairseqEncoderDecoderModel):
    """A `Transformer` as a fairseq model, for fixed `source` and `target` language ids."""

    def __init__(
        self, model: Transformer, dictionary: Dictionary, source: int, target: int
    ) -> None:
        super().__init__(_Encoder(model, dictionary, source), _Decoder(model, dictionary, target))
