#!/usr/bin/env python3
"""Compares an imported model with the library that saved it, in fp32.

A sentence-transformers model is compared by its sentence vectors, any other by its hidden states
and logits. Both are also compared by their token ids.
"""

import argparse
import copy
from itertools import islice
from pathlib import Path

import torch
import transformers

from fairseq_umt.checkpoints.loading import open_model
from fairseq_umt.data.symbols import EOS, UNK
from fairseq_umt.embeddings.sentence.encoder import SentenceEncoder
from fairseq_umt.text.readers import read_lines


def compare_tokens(checkpoint, tokenizer, lines):
    """Prints the number of `lines` whose tokens equal those of the transformers `tokenizer`."""
    metadata = checkpoint.metadata
    external_tokens = {subword: token for token, subword in metadata.special_tokens.items()}
    subwords = [external_tokens.get(subword, subword) for subword in metadata.vocabulary.subwords]
    subwords[UNK] = tokenizer.unk_token
    external_ids = tokenizer.convert_tokens_to_ids(subwords)
    actual = metadata.tokenize_for_embedding(lines)
    expected = tokenizer(lines, add_special_tokens=False, verbose=False)["input_ids"]
    equal_count = sum(
        [external_ids[id_] for id_ in ids] == expected_ids
        for ids, expected_ids in zip(actual, expected, strict=True)
    )
    print(f"equal token ids: {equal_count:,} of {len(lines):,} lines")


def compare_sentence_vectors(checkpoint, reference, lines):
    """Prints the minimum cosine with `reference.encode`, and the maximum absolute difference."""
    actual = torch.from_numpy(SentenceEncoder(checkpoint, cpu=True, precision="fp32")(lines))
    expected = torch.from_numpy(reference.encode(lines, batch_size=4))
    cosine = torch.cosine_similarity(actual.double(), expected.double()).min()
    difference = (actual - expected).abs().max()
    print(f"{len(lines)} lines: minimum cosine {cosine:.8f}, maximum difference {difference:.1e}")


def compare_states(checkpoint, name, tokenizer, lines):
    """Prints the maximum absolute differences of the hidden states and the masked-LM logits."""
    model = checkpoint.load_model(torch.device("cpu"), torch.float32)
    reference = transformers.AutoModelForMaskedLM.from_pretrained(name).eval()
    float64_reference = copy.deepcopy(reference).double()
    columns = tokenizer.convert_tokens_to_ids(checkpoint.metadata.vocabulary.subwords[4:-1])

    def run_reference(module, line):
        output = module(**tokenizer(line, return_tensors="pt"), output_hidden_states=True)
        return torch.cat(output.hidden_states), output.logits[0][:, columns]

    def run_imported(line):
        tokens = torch.tensor([[*checkpoint.metadata.tokenize_for_embedding([line])[0], EOS]])
        states = torch.cat(
            [layout.unpack(flat) for flat, layout in model.encode_layers(tokens, tokens[:, 0])]
        )
        return states, model.compute_logits(model.head(states[-1]))[:, 4:-1]

    rows = []
    for line in lines:
        actual, expected = run_imported(line), run_reference(reference, line)
        exact = run_reference(float64_reference, line)
        pairs = (actual, expected), (actual, exact), (expected, exact), (expected, (0, 0))
        rows.append([[(a - b).abs().max() for a, b in zip(*pair, strict=True)] for pair in pairs])
    labels = "imported - reference", "imported - float64", "reference - float64", "reference"
    print(f"{f'maximum over {len(rows)} lines':26}{'states':>9}{'logits':>9}")
    for label, (states, logits) in zip(labels, torch.tensor(rows).amax(0), strict=True):
        print(f"{label:26}{states:9.1e}{logits:9.1e}")


@torch.no_grad()
def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a hub name or directory, of the XLM-R or BERT family")
    parser.add_argument("texts", type=Path, nargs="+")
    parser.add_argument("--lines", type=int, default=5, help="to encode from each text (5)")
    args = parser.parse_args()
    checkpoint = open_model(args.model)
    all_lines = [line for path in args.texts for line in read_lines(path)]
    lines = [line for path in args.texts for line in islice(read_lines(path), args.lines)]
    if checkpoint.metadata.sentence_head:
        from sentence_transformers import SentenceTransformer

        reference = SentenceTransformer(args.model, device="cpu").float()
        compare_tokens(checkpoint, reference.tokenizer, all_lines)
        compare_sentence_vectors(checkpoint, reference, lines)
    else:
        tokenizer = transformers.AutoTokenizer.from_pretrained(args.model)
        compare_tokens(checkpoint, tokenizer, all_lines)
        compare_states(checkpoint, args.model, tokenizer, lines)


if __name__ == "__main__":
    main()
