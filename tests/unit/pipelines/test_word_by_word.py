from collections import Counter

import numpy as np
import pytest

from fairseq_umt.data.dataset import CorpusKey
from fairseq_umt.data.prepare import RawText, prepare_dataset
from fairseq_umt.pipelines.word_by_word import (
    MappingError,
    _translate_corpus,
    add_word_by_word_pairs,
)
from fairseq_umt.text.glossary import Glossary
from fairseq_umt.text.words import TokenizedText


def prepare_texts(tmp_path, **texts):
    for name, lines in texts.items():
        (tmp_path / name).write_text("\n".join(lines))
    return prepare_dataset(
        [RawText("train", {name: tmp_path / name}) for name in texts], tmp_path / "data", 99
    )[0]


def test_add_word_by_word_pairs_maps_unsegmented_language(text, tmp_path):
    """The second language encodes each word of the first as two characters."""
    first, second = (
        (text / f"{name}.avo").read_text().lower().replace(".", "").splitlines()
        for name in ("mono", "pairs")
    )
    words = sorted({word for line in first + second for word in line.split()})
    characters = {
        word: chr(0x4E00 + 2 * index) + chr(0x4E01 + 2 * index) for index, word in enumerate(words)
    }

    def encode_line(line):
        return "".join(characters[word] for word in line.split())

    data = prepare_texts(tmp_path, avo=first, han=map(encode_line, second))
    add_word_by_word_pairs(data)
    key = CorpusKey("synthetic", ("han", "avo"))
    generated, real = (
        map(data.vocabulary.decode, data.open_corpus(key, name).iter_sentences(np.arange(500)))
        for name in key.languages
    )
    pairs = [
        (Counter(output), Counter(encode_line(line)))
        for output, line in zip(generated, real, strict=True)
    ]
    assert sum((output & expected).total() for output, expected in pairs) > 0.8 * sum(
        expected.total() for _, expected in pairs
    )


def test_add_word_by_word_pairs_rejects_tiny_text(tmp_path):
    data = prepare_texts(tmp_path, one=["a b", "c d"], two=["e f", "g h"])
    with pytest.raises(MappingError, match="too few recurring words"):
        add_word_by_word_pairs(data)
    assert not list(data.path.glob("synthetic*"))


def test_translate_corpus_prefers_glossary_to_lexicon():
    source, target = TokenizedText(["el perro come pan dulce."] * 30), TokenizedText(["the cat"])
    lexicon = {"el": {"the": 1}, "perro": {"cat": 1}, "come": {"eats": 1}, "pan": {"bread": 1}}
    glossary = Glossary([("perro", "dog"), ("perro", "hound"), ("pan dulce", "cake")])
    assert {output for output, _ in _translate_corpus(source, target, lexicon, glossary)} == {
        "the dog eats cake.",
        "the hound eats cake.",
    }
