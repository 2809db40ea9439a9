"""Imports Hugging Face encoders of the XLM-R, BERT and XLM families."""

import logging
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from fairseq_umt.checkpoints.checkpoint import Checkpoint, CheckpointMetadata
from fairseq_umt.checkpoints.converters import hub
from fairseq_umt.checkpoints.converters.encoder_families import FAMILIES, EncoderFamily
from fairseq_umt.checkpoints.converters.key_mapping import check_weight_shapes, rename_weights
from fairseq_umt.data.symbols import MASK_SUBWORD, SPECIAL_SUBWORDS
from fairseq_umt.data.tokenizers import HuggingFaceTokenizer, MosesBpeTokenizer, SubwordTokenizer
from fairseq_umt.data.vocabulary import Vocabulary
from fairseq_umt.errors import InputError
from fairseq_umt.nn.config import TransformerConfig

logger = logging.getLogger(__name__)

# The next-sentence head, and index buffers, play no part in hidden states or masked-word logits.
_IGNORED_KEYS = re.compile(r"pooler\.|seq_relationship\.|\.(position|token_type)_ids$")


def import_encoder(
    name: str, huggingface_config: dict[str, Any], tokenizer: Any = None
) -> Checkpoint:
    """Converts the model `name`, whose `config.json` holds `huggingface_config`.

    A transformers `tokenizer` replaces the model's saved one.
    """
    family = FAMILIES[huggingface_config["model_type"]]
    external_weights = hub.read_weights(name)
    if tokenizer is None:
        tokenizer = hub.read_tokenizer(name)
    config, weights = _convert_weights(
        family, family.build_config(huggingface_config), external_weights
    )
    subword_tokenizer, rows = _convert_tokenizer(tokenizer, config.vocab_size)
    for key in ("token_embeddings", "output_bias"):
        weights[key] = weights[key][rows]
    config = replace(config, vocab_size=len(rows))
    names = {
        index: language for language, index in (huggingface_config.get("lang2id") or {}).items()
    }
    languages = [names.get(index, str(index)) for index in range(config.num_languages)]
    metadata = CheckpointMetadata(
        config,
        languages,
        Vocabulary(subword_tokenizer),
        config.max_positions // 2,
        huggingface_config=huggingface_config,
        special_tokens=_map_special_tokens(tokenizer, subword_tokenizer.subwords, rows),
    )
    return Checkpoint(Path(name), metadata, weights, num_updates=0)


def _convert_weights(
    family: EncoderFamily, config: TransformerConfig, stored: dict[str, Tensor]
) -> tuple[TransformerConfig, dict[str, Tensor]]:
    """Raises `InputError` if a weight is missing, or if one in `stored` would be unused."""
    is_bare = not any(key.startswith(family.body) for key in stored)  # saved without its head
    prefix = family.body if is_bare else ""
    external_weights = {
        prefix + key.replace(".gamma", ".weight").replace(".beta", ".bias"): tensor.float()
        for key, tensor in stored.items()
    }
    head_prefixes = tuple(family.head.values())
    lacks_transform = head_prefixes and not any(key.startswith(head_prefixes) for key in stored)
    if is_bare or lacks_transform:
        logger.info("this model has no masked-LM head, so masked-LM training must learn one")
        config = replace(config, head_transform=False)
        external_weights.setdefault(family.output_bias, torch.zeros(config.vocab_size))

    names = family.build_key_map(config)
    for kind, key in (("weight", "token_embeddings"), ("bias", "output_bias")):
        tied_key, (original_key,) = f"{family.output_layer}.{kind}", names[key]
        if (
            tied_key != original_key
            and {tied_key, original_key} <= external_weights.keys()
            and torch.equal(external_weights[tied_key], external_weights[original_key])
        ):
            del external_weights[tied_key]
    if family.segments:
        names["segments"] = (family.body + family.segments,)
    weights = rename_weights(
        {key: tensor for key, tensor in external_weights.items() if not _IGNORED_KEYS.search(key)},
        names,
    )

    positions = weights["position_embeddings"][family.unused_positions :]
    weights["position_embeddings"] = positions + weights.pop("segments", torch.zeros(1))[0]
    config = replace(config, max_positions=config.max_positions - family.unused_positions)
    check_weight_shapes(config, weights)
    return config, weights


def _convert_tokenizer(tokenizer: Any, num_embeddings: int) -> tuple[SubwordTokenizer, list[int]]:
    """Returns the tokenizer with remapped special ids, and each subword's external id."""
    ids = tokenizer.get_vocab()
    is_xlm = hasattr(tokenizer, "bpe_ranks")
    start_token = tokenizer.bos_token if is_xlm else tokenizer.cls_token
    special_tokens = [
        start_token,
        tokenizer.pad_token,
        tokenizer.sep_token,
        tokenizer.unk_token,
        tokenizer.mask_token,
    ]
    reserved = {*special_tokens, *SPECIAL_SUBWORDS, MASK_SUBWORD}
    subwords = [
        subword
        for subword in sorted(ids, key=ids.get)
        if subword not in reserved and ids[subword] < num_embeddings
    ]
    if not subwords or any(
        ids.get(subword, num_embeddings) >= num_embeddings for subword in special_tokens
    ):
        raise InputError(
            "has no tokenizer that fits its embeddings; save the tokenizer beside the model"
        )
    delimiters = tokenizer.convert_ids_to_tokens(tokenizer("")["input_ids"])
    if delimiters != [start_token, tokenizer.sep_token]:
        raise InputError(
            f"its tokenizer must enclose a sentence in {start_token} and {tokenizer.sep_token}, "
            f"got {delimiters}"
        )
    subword_tokenizer: SubwordTokenizer
    if is_xlm:
        merges = sorted(tokenizer.bpe_ranks, key=tokenizer.bpe_ranks.get)
        subword_tokenizer = MosesBpeTokenizer.from_subwords(
            subwords, [pair for pair in merges if len(pair) == 2], tokenizer.do_lower_case
        )
    else:
        subword_tokenizer = HuggingFaceTokenizer.from_subwords(
            tokenizer.backend_tokenizer.to_str(), subwords
        )
    return subword_tokenizer, [
        ids[subword] for subword in (*special_tokens[:-1], *subwords, special_tokens[-1])
    ]


def _map_special_tokens(tokenizer: Any, subwords: list[str], rows: list[int]) -> dict[str, str]:
    """Maps each special token to its subword. Padding is left out, since batches mask it."""
    external_subwords = dict(zip(rows, subwords, strict=True))
    return {
        token.content: external_subwords[id_]
        for id_, token in tokenizer.added_tokens_decoder.items()
        if token.special and id_ in external_subwords and id_ != tokenizer.pad_token_id
    }
