import logging

import pytest

from fairseq_umt.data.prepare import RawText
from fairseq_umt.errors import InputError
from fairseq_umt.pipelines.dictionary import store_dictionary
from fairseq_umt.pipelines.runner import Stage, open_runner

TEXTS = {
    "de": "Der Hund sitzt in Paris auf der Bank.\nDie Katze trinkt heiße Schokolade.\n",
    "en": "The dog in Paris is by the bank.\nA cat on a bench, on the bench, has hot chocolate.\n",
}
FRENCH_PAIRS = "chien\tdog\nchat\tcat\nParis\tParis\nlait\tmilk\nrue\tstreet\nmer\tsea\n"


@pytest.fixture
def store_pairs(tmp_path):
    for language, text in TEXTS.items():
        (tmp_path / language).write_text(text)
    texts = [RawText("train", {language: tmp_path / language}) for language in TEXTS]

    def store(pairs):
        (tmp_path / "words").write_text(pairs)
        with open_runner(tmp_path / "run", {}) as runner:
            store_dictionary(tmp_path / "words", texts, runner)
        return [path.read_text().splitlines() for path in sorted(tmp_path.glob("run/*.tsv"))]

    return store


def test_store_dictionary_orients_counts_and_ranks_pairs(store_pairs, caplog):
    caplog.set_level(logging.INFO, "fairseq_umt")
    pairs = "bank\tBank\nbench\tBank\nhot chocolate\theiße Schokolade\nDoggo\tHund\nbank\tBank\n"
    forward, backward = store_pairs(pairs)
    assert forward == [
        "Bank\tbench",
        "Bank\tbank",
        "heiße Schokolade\thot chocolate",
        "Hund\tDoggo",
    ]
    assert sorted(backward) == sorted({*pairs.splitlines()})
    assert "3 of 4 pairs matched" in caplog.text


@pytest.mark.parametrize("pairs", [FRENCH_PAIRS, "perro\tchien\n"])
def test_store_dictionary_rejects_other_languages(store_pairs, tmp_path, pairs):
    with pytest.raises(InputError, match="other languages"):
        store_pairs(pairs)
    assert not (tmp_path / "run").exists()


def test_store_dictionary_warns_about_short_list_of_new_terms(store_pairs, caplog):
    assert store_pairs("Hund\tcanine\n") == [["Hund\tcanine"], ["canine\tHund"]]
    assert "only 0 of 1 pairs matched" in caplog.text


def test_store_dictionary_lets_stored_run_resume(store_pairs, tmp_path, caplog):
    with open_runner(tmp_path / "run", {}) as runner:
        runner.run_stages(lambda: [Stage("words", "words", dict, 1)])
    assert store_pairs(FRENCH_PAIRS) == []
    assert "other languages" in caplog.text
