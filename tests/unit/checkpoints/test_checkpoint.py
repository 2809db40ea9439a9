import json
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
import transformers
from families import FAMILIES

from fairseq_umt.checkpoints.loading import open_model
from fairseq_umt.embeddings.sentence.loading import load_embedder


@pytest.mark.parametrize("family", FAMILIES[:3])
def test_tokenize_for_embedding_matches_transformers(hugging_face, family, tmp_path):
    directory = shutil.copytree(hugging_face(family), tmp_path / "model")
    tokenizer = transformers.AutoTokenizer.from_pretrained(directory)
    if family != "xlm":
        tokenizer.add_tokens(["oto"])
        tokenizer.save_pretrained(directory)
        model = transformers.AutoModelForMaskedLM.from_pretrained(directory)
        model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
        model.save_pretrained(directory)
    metadata = open_model(directory).metadata
    subwords = [*metadata.vocabulary.subwords]
    subwords[2:4] = tokenizer.sep_token, tokenizer.unk_token
    subwords[-1] = tokenizer.mask_token
    fragments = [*"vetonaLR .,\t\xa0\xad\u0301\u200b\ufeff☃", "oto", *subwords[2:4], subwords[-1]]
    lines = ["".join(random.choices(fragments, k=length)) for length in range(60)]
    for line, ids in zip(lines, metadata.tokenize_for_embedding(lines), strict=True):
        actual = tokenizer.convert_tokens_to_ids([subwords[id_] for id_ in ids])
        assert actual == tokenizer(line)["input_ids"][1:-1], ascii(line)


def test_format_3_reproduces_sentence_transformers_vectors():
    directory = Path(__file__).parents[2] / "stored" / "encoder-3"
    expected = json.loads((directory / "expected.json").read_text())
    vectors = load_embedder(directory, precision="fp32")(expected["lines"])
    np.testing.assert_allclose(vectors, expected["vectors"], atol=1e-4)
