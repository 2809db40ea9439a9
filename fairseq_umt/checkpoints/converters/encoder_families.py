"""The state_dict keys and config fields of each family of Hugging Face encoders."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from fairseq_umt.checkpoints.converters.key_mapping import expand_module_keys
from fairseq_umt.errors import InputError
from fairseq_umt.nn.config import TransformerConfig
from fairseq_umt.nn.layers import ACTIVATIONS

HuggingFaceConfig = Mapping[str, Any]


@dataclass(frozen=True)
class EncoderFamily:
    """Maps the modules of `Transformer` to those of one Hugging Face `model_type`."""

    masked_lm_class: str
    body: str  # the prefix of all but the head's weights
    build_config: Callable[[HuggingFaceConfig], TransformerConfig]
    embeddings: Mapping[str, str]  # key to external key, without the `body` prefix
    embedding_norm: str
    layer: Mapping[str, tuple[str, ...]]  # several external modules are concatenated into one
    head: Mapping[str, str]
    output_bias: str
    output_layer: str  # a tied copy of the embeddings and the bias, which some files hold
    segments: str | None = None  # token-type embeddings; row 0 is folded into the positions
    unused_positions: int = 0

    def build_key_map(self, config: TransformerConfig) -> dict[str, tuple[str, ...]]:
        """Maps each state_dict key to the external keys whose tensors are concatenated into it."""
        modules = {"encoder.embedding_norm": (self.body + self.embedding_norm,)} | {
            f"encoder.{index}.{key}": tuple(self.body + name.format(index) for name in external)
            for index in range(config.encoder_layers)
            for key, external in self.layer.items()
        }
        if config.head_transform:
            modules |= {key: (external,) for key, external in self.head.items()}
        key_map = expand_module_keys(modules)
        for key, external in self.embeddings.items():
            if key != "language_embeddings" or config.num_languages:
                key_map[key] = (f"{self.body}{external}.weight",)
        return key_map | {"output_bias": (self.output_bias,)}


def require_settings(config: HuggingFaceConfig, **supported: object) -> None:
    """Raises `InputError` if `config` has a value other than the `supported` one for a key."""
    for name, value in supported.items():
        if config.get(name, value) != value:
            raise InputError(f"{name}={config[name]} is not supported; only {name}={value} is")


def _build_bert_config(config: HuggingFaceConfig) -> TransformerConfig:
    require_settings(config, position_embedding_type="absolute", is_decoder=False)
    if config["hidden_act"] not in ACTIVATIONS:
        raise InputError(
            f"hidden_act={config['hidden_act']} is not supported; use {' or '.join(ACTIVATIONS)}"
        )
    return TransformerConfig(
        vocab_size=config["vocab_size"],
        num_languages=0,
        encoder_layers=config["num_hidden_layers"],
        decoder_layers=0,
        embed_dim=config["hidden_size"],
        num_heads=config["num_attention_heads"],
        ffn_dim=config["intermediate_size"],
        embedding_scale=1.0,
        max_positions=config["max_position_embeddings"],
        activation=config["hidden_act"],
        post_norm=True,
        norm_epsilon=config.get("layer_norm_eps", 1e-12),
        leading_bos=True,
        head_transform=True,
    )


def _build_xlm_config(config: HuggingFaceConfig) -> TransformerConfig:
    require_settings(config, causal=False, asm=False, is_encoder=True)
    has_languages = config.get("use_lang_emb", True) and config.get("n_langs", 1) > 1
    return TransformerConfig(
        vocab_size=config.get("vocab_size") or config["n_words"],
        num_languages=config["n_langs"] if has_languages else 0,
        encoder_layers=config["n_layers"],
        decoder_layers=0,
        embed_dim=config["emb_dim"],
        num_heads=config["n_heads"],
        ffn_dim=4 * config["emb_dim"],
        embedding_scale=1.0,
        max_positions=config["max_position_embeddings"],
        activation="gelu" if config.get("gelu_activation", True) else "relu",
        post_norm=True,
        norm_epsilon=config.get("layer_norm_eps", 1e-12),
        leading_bos=True,
    )


_BERT_BODY: dict[str, Any] = {
    "build_config": _build_bert_config,
    "embeddings": {
        "token_embeddings": "embeddings.word_embeddings",
        "position_embeddings": "embeddings.position_embeddings",
    },
    "segments": "embeddings.token_type_embeddings.weight",
    "embedding_norm": "embeddings.LayerNorm",
    "layer": {
        "attention_in": tuple(
            f"encoder.layer.{{}}.attention.self.{name}" for name in ("query", "key", "value")
        ),
        "attention_out": ("encoder.layer.{}.attention.output.dense",),
        "attention_norm": ("encoder.layer.{}.attention.output.LayerNorm",),
        "expand": ("encoder.layer.{}.intermediate.dense",),
        "contract": ("encoder.layer.{}.output.dense",),
        "feed_forward_norm": ("encoder.layer.{}.output.LayerNorm",),
    },
}

FAMILIES = {
    "xlm-roberta": EncoderFamily(
        masked_lm_class="XLMRobertaForMaskedLM",
        body="roberta.",
        head={"head.dense": "lm_head.dense", "head.norm": "lm_head.layer_norm"},
        output_bias="lm_head.bias",
        output_layer="lm_head.decoder",
        unused_positions=2,
        **_BERT_BODY,
    ),
    "bert": EncoderFamily(
        masked_lm_class="BertForMaskedLM",
        body="bert.",
        head={
            "head.dense": "cls.predictions.transform.dense",
            "head.norm": "cls.predictions.transform.LayerNorm",
        },
        output_bias="cls.predictions.bias",
        output_layer="cls.predictions.decoder",
        **_BERT_BODY,
    ),
    "xlm": EncoderFamily(
        masked_lm_class="XLMWithLMHeadModel",
        body="transformer.",
        build_config=_build_xlm_config,
        embeddings={
            "token_embeddings": "embeddings",
            "position_embeddings": "position_embeddings",
            "language_embeddings": "lang_embeddings",
        },
        embedding_norm="layer_norm_emb",
        layer={
            "attention_in": tuple(f"attentions.{{}}.{name}_lin" for name in "qkv"),
            "attention_out": ("attentions.{}.out_lin",),
            "attention_norm": ("layer_norm1.{}",),
            "expand": ("ffns.{}.lin1",),
            "contract": ("ffns.{}.lin2",),
            "feed_forward_norm": ("layer_norm2.{}",),
        },
        head={},
        output_bias="pred_layer.proj.bias",
        output_layer="pred_layer.proj",
    ),
}
