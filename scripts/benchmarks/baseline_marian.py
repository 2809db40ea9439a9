"""Hugging Face's trainer on a Marian model, with fairseq's batches and fairseq's log."""

import argparse
import json
from pathlib import Path

import numpy as np
import torch
import transformers

from fairseq_umt.data.dataset import PreparedDataset
from fairseq_umt.data.samplers import BatchLimits, batch_by_length
from fairseq_umt.data.symbols import EOS, PAD
from fairseq_umt.nn.config import PRESETS
from fairseq_umt.ops.device import select_device, select_dtype

parser = argparse.ArgumentParser()
parser.add_argument("data", type=Path)
parser.add_argument("arch")
for flag, value_type in (
    ("--max-tokens", int),
    ("--log-interval", int),
    ("--lr", float),
    ("--save-dir", str),
):
    parser.add_argument(flag, type=value_type)
args, _ = parser.parse_known_args()

data = PreparedDataset.open(args.data)
source, target = (
    data.open_corpus(data.find_corpora("train", 2)[0], side)
    for side in data.unidirectional.direction
)
# Sorted batches waste less on padding than any that the trainer makes by itself.
batches = list(
    batch_by_length(np.maximum(source.lengths, target.lengths), BatchLimits(args.max_tokens))
)
token_counts = []


def collate_batch(batch_indices):
    inputs, labels = (
        torch.from_numpy(side.get_padded_batch(batch_indices[0])) for side in (source, target)
    )
    token_counts.append(int((labels != PAD).sum()))
    return {
        "input_ids": inputs,
        "attention_mask": inputs != PAD,
        "labels": labels.masked_fill(labels == PAD, -100),
    }


class LogCallback(transformers.TrainerCallback):
    def on_step_end(self, _, state, control, **__):
        if (step := state.global_step) % args.log_interval == 0:
            log = {"wpb": np.mean(token_counts[step - args.log_interval : step])}
            print("train_inner", json.dumps(log))


layers, embed_dim, heads = PRESETS[args.arch]
stack = {"layers": layers, "attention_heads": heads, "ffn_dim": 4 * embed_dim}
config = transformers.MarianConfig(
    **{f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in stack.items()},
    d_model=embed_dim,
    activation_function="relu",
    vocab_size=len(data.source_vocabulary),
    decoder_vocab_size=len(data.vocabulary),
    share_encoder_decoder_embeddings=False,
    pad_token_id=PAD,
    decoder_start_token_id=EOS,
    use_cache=False,
)
settings = transformers.Seq2SeqTrainingArguments(
    args.save_dir,
    per_device_train_batch_size=1,
    max_steps=10**6,
    learning_rate=args.lr,
    bf16=select_dtype(select_device()) == torch.bfloat16,
    use_cpu=not torch.cuda.is_available(),
    optim="adamw_torch_fused",
    save_strategy="no",
    report_to=[],
    disable_tqdm=True,
    remove_unused_columns=False,
)
transformers.Seq2SeqTrainer(
    transformers.MarianMTModel(config), settings, collate_batch, batches, callbacks=[LogCallback]
).train()
