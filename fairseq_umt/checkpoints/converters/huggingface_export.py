"""Exports an imported encoder, which may have been fine-tuned, in Hugging Face's format."""

from pathlib import Path
from typing import Any

import safetensors.torch
import torch
import torch.nn.functional as F
from tokenizers import Tokenizer
from tokenizers.processors import TemplateProcessing

from fairseq_umt.checkpoints.checkpoint import Checkpoint
from fairseq_umt.checkpoints.converters.encoder_families import FAMILIES
from fairseq_umt.checkpoints.converters.hub import CONFIG_FILE, write_json
from fairseq_umt.checkpoints.converters.sentence_transformers import write_sentence_head
from fairseq_umt.data.symbols import BOS, EOS, PAD, UNK
from fairseq_umt.data.tokenizers import MosesBpeTokenizer, SubwordTokenizer
from fairseq_umt.errors import InputError
from fairseq_umt.storage.atomic import atomic_directory


def export_huggingface(checkpoint: Checkpoint, output_directory: Path) -> None:
    """Writes the model, and its tokenizer, whose ids differ from the original model's."""
    metadata, config = checkpoint.metadata, checkpoint.metadata.config
    if metadata.huggingface_config is None or config.decoder_layers:
        raise InputError(
            f"{checkpoint.path}: only an encoder that came from `fairseq-umt import` has a "
            "Hugging Face form"
        )
    family = FAMILIES[metadata.huggingface_config["model_type"]]
    mask_id = metadata.vocabulary.mask_id
    external_config: dict[str, Any] = metadata.huggingface_config | {
        "architectures": [family.masked_lm_class],
        **dict.fromkeys({"dtype", "torch_dtype"} & metadata.huggingface_config.keys(), "float32"),
        **dict.fromkeys(
            {"vocab_size"} | ({"n_words"} & metadata.huggingface_config.keys()), config.vocab_size
        ),
        **{"bos_token_id": BOS, "pad_token_id": PAD, "eos_token_id": EOS},
    }
    if external_config["model_type"] == "xlm":
        external_config |= {
            "bos_index": BOS,
            "pad_index": PAD,
            "eos_index": EOS,
            "unk_index": UNK,
            "mask_index": mask_id,
        }
    if config.num_languages:
        names = dict(enumerate(metadata.languages))
        external_config |= {
            "n_langs": len(names),
            "id2lang": names,
            "lang2id": {name: index for index, name in names.items()},
        }

    weights = dict(checkpoint.weights)
    weights["position_embeddings"] = F.pad(
        weights["position_embeddings"], (0, 0, family.unused_positions, 0)
    )
    external_weights = {
        name: part.clone()
        for key, external_keys in family.build_key_map(config).items()
        for name, part in zip(external_keys, weights[key].chunk(len(external_keys)), strict=True)
    }
    if family.segments:
        external_weights[family.body + family.segments] = torch.zeros(
            external_config["type_vocab_size"], config.embed_dim
        )
    with atomic_directory(output_directory) as directory:
        write_json(directory / CONFIG_FILE, external_config)
        safetensors.torch.save_file(
            external_weights, directory / "model.safetensors", metadata={"format": "pt"}
        )
        _write_tokenizer(metadata.vocabulary.tokenizer, config.max_positions, directory)
        if metadata.sentence_head:
            write_sentence_head(metadata.sentence_head, config.embed_dim, directory)


def _write_tokenizer(subword_tokenizer: SubwordTokenizer, max_length: int, directory: Path) -> None:
    roles = {"bos": BOS, "cls": BOS, "pad": PAD, "eos": EOS, "sep": EOS, "unk": UNK, "mask": -1}
    config: dict[str, Any] = {
        f"{role}_token": subword_tokenizer.subwords[id_] for role, id_ in roles.items()
    }
    if isinstance(subword_tokenizer, MosesBpeTokenizer):
        write_json(
            directory / "vocab.json",
            {subword: id_ for id_, subword in enumerate(subword_tokenizer.subwords)},
        )
        (directory / "merges.txt").write_bytes(
            "".join(f"{a} {b}\n" for a, b in subword_tokenizer.merges).encode()
        )
        config |= {
            "tokenizer_class": "XLMTokenizer",
            "do_lowercase_and_remove_accent": subword_tokenizer.lowercase,
            "additional_special_tokens": [],
        }
    else:
        tokenizer = Tokenizer.from_buffer(subword_tokenizer.serialized)
        tokenizer.post_processor = TemplateProcessing(
            single="<s> $A </s>",
            pair="<s> $A </s> $B:0 </s>",
            special_tokens=[("<s>", BOS), ("</s>", EOS)],
        )
        tokenizer.save(str(directory / "tokenizer.json"))
        config["tokenizer_class"] = "PreTrainedTokenizerFast"
    write_json(directory / "tokenizer_config.json", config | {"model_max_length": max_length})
