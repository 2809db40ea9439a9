import random

import numpy as np
import pytest
from fairseq.data import Dictionary, data_utils

from fairseq_umt.data.dataset import CorpusKey, PreparedDataset
from fairseq_umt.data.prepare import RawText, prepare_dataset
from fairseq_umt.data.vocabulary_learning import VocabularyConfig
from fairseq_umt.errors import InputError


def write_lines(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines))
    return path


def decode_corpus(data, key, language=None):
    corpus = data.open_corpus(key, language)
    return [data.vocabulary.decode(ids) for ids in corpus.iter_sentences(np.arange(len(corpus)))]


def test_prepare_dataset_drops_and_counts_invalid_rows(tmp_path):
    valid_lines = [f"line {index} is grün" for index in range(60)]
    invalid_lines = [
        "",
        " \t",
        valid_lines[0],
        valid_lines[1].replace("ü", "u\u0308"),
        "a b " * 30,
        "x" * 9000,
        "seen in test",
        "también",
    ]
    pairs = [
        ("one", "uno"),
        ("one", "uno"),
        ("one", "un"),
        ("", "dos"),
        ("also", "también"),
        ("three", "tres"),
    ]
    sides = {
        language: write_lines(tmp_path / f"p.{language}", side)
        for language, side in zip(("en", "es"), zip(*pairs, strict=True), strict=True)
    }
    test = {
        "es": write_lines(tmp_path / "t.es", ["también", "", "☃ " * 99]),
        "en": write_lines(tmp_path / "t.en", ["seen  in test", "", "b"]),
    }
    texts = [
        RawText("train", {"en": write_lines(tmp_path / "en", invalid_lines + valid_lines)}),
        RawText("train", sides),
        RawText("test", test),
    ]
    _, report = prepare_dataset(texts, tmp_path / "data", max_length=20)

    data, mono, parallel = (
        PreparedDataset.open(tmp_path / "data"),
        CorpusKey("train", ("en",)),
        CorpusKey("train", ("en", "es")),
    )
    assert report[mono] == {
        "kept": 58,
        "held out": 2,
        "empty": 2,
        "duplicate": 2,
        "too long": 2,
        "in valid or test": 2,
    }
    assert sorted(
        decode_corpus(data, mono) + decode_corpus(data, CorpusKey("heldout", ("en",)))
    ) == sorted(valid_lines)
    assert decode_corpus(data, parallel, "en") == ["one", "one", "three"]
    assert decode_corpus(data, parallel, "es") == ["uno", "un", "tres"]
    assert decode_corpus(data, CorpusKey("test", ("en", "es")), "es") == [
        "también",
        "",
        ("☃ " * 99).strip(),
    ]


def test_prepare_dataset_writes_fairseq_format(data, text):
    dictionary = Dictionary.load(str(data / "dict.txt"))
    dataset = data_utils.load_indexed_dataset(str(data / "test.avo-ulmi.ulmi"), dictionary)
    lines = [dictionary.string(dataset[index], "sentencepiece") for index in range(len(dataset))]
    assert lines == (text / "test.ulmi").read_text().splitlines()


def generate_lines(letters, line_count, separator=" "):
    generator = random.Random(letters)
    words = ["".join(generator.choices(letters, k=5)) for _ in range(400)]
    return [separator.join(generator.choices(words, k=6)) for _ in range(line_count)]


def test_prepare_dataset_balances_vocabulary_across_languages(tmp_path):
    files = {
        "big": generate_lines("abcdefgh", 100_000),
        "small": generate_lines("αβγδεζηθ", 5000),
        "third": generate_lines("бвгджзий", 5000),
    }
    texts = [
        RawText("train", {name: write_lines(tmp_path / name, lines)})
        for name, lines in files.items()
    ]
    data, _ = prepare_dataset(texts, tmp_path / "data", 50, VocabularyConfig(600))
    subword_counts = (data.get_token_counts(data.languages) > 0).sum(axis=1)
    assert len(data.vocabulary) == 600
    assert subword_counts.min() > 0.75 * subword_counts.max()


def test_prepare_dataset_detects_unsegmented_languages(tmp_path):
    files = {
        "spaced": generate_lines("abcdefgh", 500),
        "few": generate_lines("ijklmnop", 3),
        "unsegmented": generate_lines("一二三四五六七八", 500, ""),
    }
    texts = [
        RawText("train", {name: write_lines(tmp_path / name, lines)})
        for name, lines in files.items()
    ]
    data, _ = prepare_dataset(texts, tmp_path / "data", 50)
    assert data.unsegmented_languages == ["unsegmented"]
    assert data.get_word_start_mask(["unsegmented", "spaced"]).all(axis=1).tolist() == [True, False]


@pytest.mark.parametrize("change", ["swap", "replace"])
def test_open_rejects_mismatched_dictionary(tmp_path, change):
    for name, letters in (("data", "abcdefgh"), ("other", "ijklmnop")):
        prepare_dataset(
            [RawText("train", {"xx": write_lines(tmp_path / "xx", generate_lines(letters, 99))})],
            tmp_path / name,
            50,
            VocabularyConfig(90),
        )
    dictionary = tmp_path / "data" / "dict.txt"
    if change == "swap":
        first, second, *rest = dictionary.read_text().splitlines()
        write_lines(dictionary, [second, first, *rest])
    else:
        for name in ("dict.txt", "sentencepiece.model"):
            (tmp_path / "other" / name).replace(tmp_path / "data" / name)
    with pytest.raises(InputError, match=r"dict\.txt: .*prepare"):
        PreparedDataset.open(tmp_path / "data")
