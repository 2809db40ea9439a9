import bz2
import csv
import io
import json
import random
from xml.sax.saxutils import escape

import pyarrow
import pyarrow.parquet
import pytest

from fairseq_umt.errors import InputError
from fairseq_umt.text.corpus_reader import (
    CorpusFile,
    read_aligned,
    read_entries,
    read_sentences,
    read_texts,
)

PAIRS = [
    ("Der Zug kommt, und er hält.", "The train comes, and it stops."),
    ('Sie sagt "ja"; er nickt.', 'She says "yes"; he nods.'),
    ("Salz & Öl für 3,50 €", "Salt & oil for €3.50"),
]
GERMAN = [german for german, _ in PAIRS]
NUMBERED = [(number, *pair) for number, pair in enumerate(PAIRS, 1)]
RECORDS = [{"id": number, "translation": {"en": en, "de": de}} for number, de, en in NUMBERED]


def format_table(rows, **options):
    output = io.StringIO()
    csv.writer(output, **options).writerows(rows)
    return output.getvalue()


def format_lines(template):
    return "".join(template.format(*row) + "\n" for row in NUMBERED)


def format_tmx(units, doctype='<!DOCTYPE tmx SYSTEM "tmx14.dtd">'):
    return f'<?xml version="1.0"?>\n{doctype}\n<tmx><header/><body>{units}</body></tmx>'


def format_unit(segments):
    variants = (f'<tuv xml:lang="{tag}"><seg>{text}</seg></tuv>' for tag, text in segments.items())
    return f"<tu>{''.join(variants)}</tu>"


def write_file(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def read_pair(path, columns=(), languages=("de", "en")):
    return list(read_aligned([CorpusFile(path, "auto", columns, languages, i) for i in range(2)]))


JSONL = "".join(json.dumps(record) + "\n" for record in RECORDS)
TMX = format_tmx(
    "".join(format_unit({"EN-us": escape(en), "de-DE": escape(de)}) for de, en in PAIRS)
    + format_unit({"en": "Only here.", "fr": "Ici seulement."})
)
SPREADSHEET = [["Phrase list", "", ""], ["", "", ""], ["Nr", "DE", "EN"], *NUMBERED[:2], [""] * 3]
PAIR_FILES = {
    "raw.tsv": format_lines("{1}\t{2}"),
    "numbered.tsv": format_lines("{0}\t{1}\t{2}"),
    "quoted.tsv": format_table(PAIRS, delimiter="\t"),
    "swapped.csv": format_table([("text_en", "text_de"), *(pair[::-1] for pair in PAIRS)]),
    "all-quoted.csv": format_table([("source", "target"), *PAIRS], quoting=csv.QUOTE_ALL),
    "index.csv": format_table([("", "Deutsch", "Englisch"), *NUMBERED]),
    "title.csv": format_table([["Phrase list"], [], *PAIRS]),
    "title.tsv": "Phrase list\t\n\t\n" + format_lines("{1}\t{2}"),
    "sheet.CSV": "\ufeff" + format_table([*SPREADSHEET, NUMBERED[2]], delimiter=";"),
    "nested.jsonl": JSONL + "\n",
    "nested.jsonl.bz2": bz2.compress(JSONL.encode()),
    "memory.tmx": TMX,
    "utf16.tmx": TMX.encode("utf-16"),
}


@pytest.mark.parametrize("name", PAIR_FILES)
def test_read_aligned_reads_pair_from_one_file(tmp_path, name):
    assert read_pair(write_file(tmp_path / name, PAIR_FILES[name])) == PAIRS


def test_read_aligned_reads_parquet_structs(tmp_path):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(RECORDS), tmp_path / "a.parquet")
    assert read_pair(tmp_path / "a.parquet") == PAIRS
    with pytest.raises(InputError, match="--format parquet"):
        read_texts((tmp_path / "a.parquet").rename(tmp_path / "a"))


def test_read_aligned_requires_columns_if_ambiguous(tmp_path):
    rows = [("genre", "left", "right"), *(("news", *pair) for pair in PAIRS)]
    path = write_file(tmp_path / "a.csv", format_table(rows))
    with pytest.raises(InputError, match=r"3 text columns.*pass --columns.*1='genre'"):
        read_pair(path)
    assert read_pair(path, ("Left", "3")) == PAIRS


@pytest.mark.parametrize("name", ["nested.jsonl", "memory.tmx", "swapped.csv"])
def test_read_aligned_rejects_missing_language(tmp_path, name):
    with pytest.raises(InputError, match="no column for each of de, cs"):
        read_pair(write_file(tmp_path / name, PAIR_FILES[name]), languages=("de", "cs"))


@pytest.mark.parametrize("delimiter", ",;\t")
def test_read_texts_inverts_csv_writer(tmp_path, delimiter):
    generator = random.Random(0)
    for _ in range(50):
        texts = ["a" + "".join(generator.choices('é ,;"\n\t', k=5)) + "z" for _ in range(4)]
        content = format_table([("id", "text"), *enumerate(texts)], delimiter=delimiter)
        assert list(read_texts(write_file(tmp_path / "a.csv", content))) == texts


def test_read_aligned_keeps_unbalanced_quotes_in_tsv(tmp_path):
    path = write_file(tmp_path / "a.tsv", '"Erst eins\t"First one\n"Ja."\tthen two"\n')
    assert read_pair(path) == [('"Erst eins', '"First one'), ('"Ja."', 'then two"')]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a", JSONL, "JSON Lines; pass --format .*=jsonl"),
        ("a", json.dumps(RECORDS, indent=1), "contains JSON"),
        ("a", TMX, "TMX; pass --format .*=tmx"),
        ("a", '<srcset>\n<seg id="1">Ja.</seg>\n', "XML other than TMX"),
        ("a", format_lines("{0}\t{1}"), "--format .*=bucc"),
        ("a", format_lines("{1}\t{2}"), "--format .*=tsv"),
        ("a", format_lines("de-{0}\t{1}\t{2}"), "--format .*=tsv"),
        ("a", format_table([("id", "text"), *enumerate(GERMAN)]), "--format .*=csv"),
        ("a.json", json.dumps(RECORDS), "line 1 is not a JSON object"),
        ("a.csv", 'id,text\n1,"open\n2,more\n', "line 2 has invalid quoting"),
        ("a.csv", "id,text\n1,a\n2,b, c\n", "line 3 has 3 columns"),
        ("a.parquet", "text", "a.parquet: "),
        ("a.tmx", TMX[:-9], "not valid TMX"),
        ("a.tmx", format_tmx("&e;", '<!DOCTYPE tmx [<!ENTITY e "x">]>'), "entities"),
        ("a.tmx", format_tmx("&e;", '<!DOCTYPE tmx [<!ENTITY e SYSTEM "a">]>'), "entities"),
    ],
    ids=range(15),
)
def test_read_texts_rejects_unnamed_or_invalid_format(tmp_path, name, content, cause):
    with pytest.raises(InputError, match=cause):
        list(read_texts(write_file(tmp_path / name, content)))


@pytest.mark.parametrize(
    "line", ["<b>Ja</b> sagt sie.", "1,5 Liter", "[1] Quelle", '"Ja", sagt sie.', "\tEingerückt"]
)
def test_read_texts_accepts_prose_that_resembles_markup(tmp_path, line):
    assert list(read_texts(write_file(tmp_path / "a", f"{line}\n" * 2))) == [line] * 2


@pytest.mark.parametrize("header", ["", "id\tsentence\n", "Nr\tSatz\n"])
@pytest.mark.parametrize(("prefix", "format_name"), [("de-00", "auto"), ("", "bucc")])
def test_read_entries_separates_ids(tmp_path, header, prefix, format_name):
    path = write_file(tmp_path / "a", header + format_lines(prefix + "{0}\t{1}"))
    expected = [(f"{prefix}{number}", german) for number, german, _ in NUMBERED]
    assert list(read_entries(CorpusFile(path, format_name))) == expected


def test_read_texts_prefers_text_to_ids_for_indonesian(tmp_path):
    path = write_file(tmp_path / "a.csv", "id,text\n1,Selamat pagi\n2,\n3,Terima kasih\n")
    texts = read_texts(CorpusFile(path, languages=("id",)))
    assert list(texts) == ["Selamat pagi", "", "Terima kasih"]


def test_read_texts_removes_tmx_codes(tmp_path):
    segment = "Ein <bpt>&lt;b&gt;</bpt>altes<ept>&lt;/b&gt;</ept> <hi>Boot</hi>."
    path = write_file(tmp_path / "a.tmx", format_tmx(format_unit({"de": segment})))
    assert list(read_texts(path)) == ["Ein altes Boot."]


def test_read_sentences_splits_only_files_of_paragraphs(tmp_path):
    paragraph = "Es regnet. Dr. Weiß wartet!"
    sentences = ["Es regnet.", "Dr. Weiß wartet!"]
    path = write_file(tmp_path / "a", f"{paragraph}\nTitel\n")
    assert list(read_sentences(path)) == [*sentences, "Titel"]
    assert list(read_sentences(CorpusFile(path, "plain"))) == [paragraph, "Titel"]
    assert list(read_texts(path)) == [paragraph, "Titel"]
    write_file(path, "\n".join([paragraph, *GERMAN]))
    assert list(read_sentences(path)) == [paragraph, *GERMAN]
    assert list(read_sentences(CorpusFile(path, "paragraphs"))) == [*sentences, *GERMAN]
    path = write_file(tmp_path / "a.jsonl", json.dumps({"url": "x", "text": f"Titel\n{paragraph}"}))
    assert list(read_sentences(path)) == ["Titel", *sentences]


def test_read_aligned_keeps_blank_rows_except_at_end(tmp_path):
    paths = write_file(tmp_path / "a", "a\n\n\nb\n \n\n"), write_file(tmp_path / "b", "x\ny\n\nz")
    assert list(read_aligned(paths)) == [("a", "x"), ("", "y"), ("", ""), ("b", "z")]


def test_read_aligned_rejects_unequal_lengths(tmp_path):
    paths = write_file(tmp_path / "a", "a\nb\nc\n"), write_file(tmp_path / "b", "x\ny\n")
    with pytest.raises(InputError, match=r"b and .*a differ in length.*line 3"):
        list(read_aligned(paths))
