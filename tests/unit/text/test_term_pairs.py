import pytest

from fairseq_umt.errors import InputError
from fairseq_umt.text.term_pairs import read_term_pairs

FILES = {
    "extra.tsv": "Eis\tice cream\tnoun\nblau\tblue\tadjective\n",
    "sparse.tsv": "Eis\tice cream\tnoun\nblau\tblue\nrot\t\tadjective\n",
    "quoted.tsv": '"Eis"\t"ice cream"\n"blau"\t"blue"\n',
    "numbered.csv": "id,source,target\n1,Eis,ice cream\n2,blau,blue\n",
    "sheet.csv": "\ufeffMy words;;\r\n;;\r\nEis;ice cream;cold, sweet\r\nblau;blue;\r\n",
    "title.csv": "List of words\n\nEis,ice cream,noun\nblau,blue,adjective\n",
    "notes.csv": 'Eis,"ice\tcream","cold\nsweet, soft"\nblau,blue,\n',
    "terms.jsonl": '{"de": "Eis", "en": "ice cream"}\n{"de": "blau", "en": "blue"}\n',
}


@pytest.mark.parametrize("name", FILES)
def test_read_term_pairs_reads_tables(tmp_path, name):
    (tmp_path / name).write_bytes(FILES[name].encode())
    assert read_term_pairs(tmp_path / name) == [("Eis", "ice cream"), ("blau", "blue")]


def test_read_term_pairs_rejects_ambiguous_line(tmp_path):
    (tmp_path / "list").write_text("ice cream\tEis\nice cream Eis\n")
    with pytest.raises(InputError, match="list: line 2 is not two words"):
        read_term_pairs(tmp_path / "list")
