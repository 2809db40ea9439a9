import pytest

from fairseq_umt.generation.headings import is_heading, repair_heading


@pytest.mark.parametrize(
    ("heading", "translation", "expected"),
    [
        ("Hund", "A dog dog dog.", "A dog"),
        ("Hund.", "A dog with a dog.", "A dog."),
        ("Rote Autos im Regen", "Red cars, red cars in the rain.", "Red cars in the rain"),
        ("Ball", "Ballballball", "Ball"),
        ("Hund", "狗狗狗狗。", "狗"),
        ("children", "anak-anak", "anak-anak"),
        ("bye bye", "tschüss tschüss", "tschüss tschüss"),
        ("Amerika", "U.S.", "U.S."),
    ],
)
def test_repair_heading_removes_only_added_repetitions(heading, translation, expected):
    assert is_heading(heading)
    assert repair_heading(heading, translation) == expected


def test_is_heading_rejects_a_sentence():
    assert not is_heading("Nous nous levons.")
