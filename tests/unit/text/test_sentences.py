import pytest

from fairseq_umt.text.sentences import MAX_SENTENCE_LENGTH, find_sentences, split_sentences


@pytest.mark.parametrize(
    ("language", "sentences"),
    [
        ("en", ["It rains.", "Does it?", "Dr. Lee thinks so!"]),
        ("en", ['She said: "It rains.', 'Stay inside."', "We stayed."]),
        ("en", ['"Is it late?" she asked.']),
        ("de", ["Im 19. Jahrhundert (z. B. in St. Gallen) schneite es.", "Heute nicht."]),
        ("fr", ["Je remercie M. Dupont.", "Il part."]),
        ("hi", ["यह घर है।", "वह पेड़ है।"]),
        (None, ["ve to pe.", "gu ka li?", "to pe."]),
    ],
)
def test_split_sentences_finds_boundaries(language, sentences):
    assert split_sentences(f" {'  '.join(sentences)} ", language) == sentences


def test_find_sentences_splits_after_an_initial_only_before_an_opener():
    text = "Take plan B. Then call J. Smith."
    ranges = find_sentences(text, "fr", is_opener={"Then"}.__contains__)
    assert [text[start:end] for start, end in ranges] == ["Take plan B.", "Then call J. Smith."]


def test_split_sentences_is_unaffected_by_its_window():
    sentences = [f"Sentence {'very ' * (index % 9)}long." for index in range(500)]
    assert split_sentences(" ".join(sentences), "en") == sentences


@pytest.mark.parametrize("unit", ["word ", "字"])
def test_split_sentences_bounds_the_length_without_loss(unit):
    sentences = split_sentences(unit * 5000, "en")
    assert max(map(len, sentences)) <= MAX_SENTENCE_LENGTH
    assert sum(sentence.count(unit.strip()) for sentence in sentences) == 5000
