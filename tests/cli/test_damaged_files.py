"""Every file reader, on differently encoded and on randomly corrupted files."""

import csv
import gzip
import lzma
import random
import shutil
from contextlib import suppress
from pathlib import Path

import pytest

from fairseq_umt.data.corpus import Corpus
from fairseq_umt.data.dataset import PreparedDataset
from fairseq_umt.data.vocabulary import read_dictionary
from fairseq_umt.embeddings.word.dictionary import read_word_pairs
from fairseq_umt.embeddings.word.files import read_word_vectors
from fairseq_umt.errors import InputError
from fairseq_umt.evaluation.mining import read_curve
from fairseq_umt.mining.corpus import MiningCorpus
from fairseq_umt.smt.arpa import read_arpa
from fairseq_umt.smt.translator import PhraseBasedTranslator
from fairseq_umt.text.corpus_reader import read_aligned
from fairseq_umt.training.objectives.schedule import WeightSchedule
from fairseq_umt.training.transfer import subword_alignment

STORED = Path(__file__).parents[1] / "stored"
PAIRS, GOLD = "1.5\tde-1\ten-2\n1.2\tde-2\ten-9\n", "de-1\ten-2\nde-3\ten-1\n"
ARPA = """\\data\\
ngram 1=3
ngram 2=1

\\1-grams:
-1.5\t<unk>
-0.5\tthé\t-0.25
-0.7\t</s>

\\2-grams:
-0.1\tthé </s>

\\end\\
"""
VOCABULARY = type("Vocabulary", (), {"ids": {"▁é": 5, "b": 6}})


def write_sibling(path, text):
    (sibling := path.with_name("other")).write_text(text)
    return sibling


def read_mining_corpus(path):
    corpus = MiningCorpus.read(path)
    return corpus.index_unique_sentences(), (corpus.ids or [])[: corpus.line_count]


def read_vectors(path):
    words, values = read_word_vectors(path)
    return words, values.tolist()


def score_with_arpa(path):
    return read_arpa(path, {"<unk>": 0, "<s>": 1, "</s>": 2, "thé": 3}).score_words([3, 3, 9])


READERS = {
    "text": ("Größe 1\n\nzwei\n", lambda path: [*read_aligned([path])]),
    "mining corpus": ("de-1\tGröße\nde-2\tzwei drei\n", read_mining_corpus),
    "word list": ("größe size\nzwei\ttwo words\n", read_word_pairs),
    "vectors": ("2 3\ngröße 0.5 -1e-2 3\nzwei 1 2 3.5\n", read_vectors),
    "gold": (GOLD, lambda path: read_curve(write_sibling(path, PAIRS), path)),
    "pairs": (PAIRS, lambda path: read_curve(path, write_sibling(path, GOLD))),
    "arpa": (ARPA, score_with_arpa),
    "links": (
        "child\tparent\tcount\n▁é\tb\t3\nb\tb\t1\n",
        lambda p: subword_alignment._read_alignments(p, VOCABULARY, VOCABULARY),
    ),
    "fairseq dictionary": ("▁é 7\nb 2\n", read_dictionary),
}
ENCODINGS = {
    "bom": lambda data: b"\xef\xbb\xbf" + data,
    "crlf": lambda data: data.replace(b"\n", b"\r\n"),
    "unended": lambda data: data[:-1],
    "blank-end": lambda data: data + b"\n \r\n\n",
    "x.gz": gzip.compress,
    "x.XZ": lzma.compress,
    "mes données à moi": bytes,
}
INSERTIONS = [
    *b'\x00 \t \n \r " , ; - . 0 \xff \xc2\xa0 \xe2\x80\xa8 nan inf 1e999 : \\'.split(b" "),
    b" ",
]
INSERTIONS += [b"9" * 30, b"9" * 5000, "²".encode(), b"x" * 140_000]


def corrupt_bytes(data, generator):
    for _ in range(generator.randint(1, 3)):
        start = generator.randrange(len(data) + 1)
        end = generator.choice([start, start + 1, start + 4, len(data)])
        data = (
            data[:start]
            + generator.choice([*INSERTIONS, b"", data[start // 2 : start]])
            + data[end:]
        )
    return data


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("kind", READERS)
def test_reader_is_invariant_to_file_encoding(kind, encoding, tmp_path):
    text, read = READERS[kind]
    (tmp_path / "clean").write_bytes(text.encode())
    (tmp_path / encoding).write_bytes(ENCODINGS[encoding](text.encode()))
    assert read(tmp_path / encoding) == read(tmp_path / "clean")


RECORD_FILES = {
    "a.csv": 'id,text\n1,"Größe, ""eins"""\n2,zwei\n',
    "a.tsv": '1\t"Größe"\n2\tzwei\n',
    "a.jsonl": '{"id": 1, "text": "Größe"}\n{"id": 2, "text": "zwei"}\n',
    "a.tmx": '<tmx><body><tu><tuv xml:lang="de"><seg>Größe</seg></tuv></tu></body></tmx>',
}


@pytest.mark.parametrize("delimiter", "\t,;")
@pytest.mark.parametrize("kind", ["word list", "gold", "pairs", "links"])
def test_table_reader_accepts_quoted_cells(kind, delimiter, tmp_path):
    text, read = READERS[kind]
    rows = (line.split("\t" if "\t" in line else " ") for line in text.splitlines())
    with open(tmp_path / "quoted", "w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=delimiter, quoting=csv.QUOTE_ALL).writerows(rows)
    (tmp_path / "clean").write_bytes(text.encode())
    assert read(tmp_path / "quoted") == read(tmp_path / "clean")


def count_rejections(path, read, trial_count):
    """Counts the corrupted copies of `path` that raise `InputError`. Other exceptions propagate."""
    original, generator, accepted_count = path.read_bytes(), random.Random(0), 0
    for _ in range(trial_count):
        path.write_bytes(corrupt_bytes(original, generator))
        with suppress(InputError):
            read()
            accepted_count += 1
    return trial_count - accepted_count


@pytest.mark.parametrize("kind", READERS)
def test_reader_accepts_or_rejects_corrupt_file(kind, tmp_path, request):
    text, read = READERS[kind]
    (path := tmp_path / "file").write_bytes(text.encode())
    trial_count = request.config.getoption("--fuzz")
    assert 0 < count_rejections(path, lambda: read(path), trial_count) < trial_count


@pytest.mark.parametrize("name", RECORD_FILES)
def test_read_aligned_accepts_or_rejects_corrupt_records(name, tmp_path, request):
    (path := tmp_path / name).write_bytes(RECORD_FILES[name].encode())
    trial_count = request.config.getoption("--fuzz")
    assert 0 < count_rejections(path, lambda: [*read_aligned([path])], trial_count) < trial_count


@pytest.mark.parametrize("name", ["data.json", "dict.txt", "train.avo-ulmi.avo.idx", "counts.npy"])
def test_prepared_dataset_accepts_or_rejects_corrupt_file(name, tmp_path, request):
    directory = shutil.copytree(STORED / "version-1" / "data", tmp_path / "data")

    def read():
        data = PreparedDataset.open(directory)
        return data.get_token_counts(["avo"]), len(Corpus.open(directory / "train.avo-ulmi.avo"))

    assert count_rejections(directory / name, read, request.config.getoption("--fuzz"))


@pytest.mark.parametrize("name", ["smt.json", "words.avo.json", "table-1.npz"])
def test_phrase_based_translator_accepts_or_rejects_corrupt_file(name, tmp_path, request):
    directory = shutil.copytree(STORED / "smt-1", tmp_path / "smt")

    def read():
        return PhraseBasedTranslator.open(directory).translate(["Ve to pe."], "avo", "ulmi")

    assert count_rejections(directory / name, read, request.config.getoption("--fuzz"))


def test_weight_schedule_accepts_or_rejects_corrupt_text(tmp_path, request):
    (path := tmp_path / "flag").write_text("0:1,1000:0.5,2000:0")

    def read():
        assert 0 <= WeightSchedule(path.read_text(errors="replace"))(1500) < float("inf")

    assert count_rejections(path, read, request.config.getoption("--fuzz"))
