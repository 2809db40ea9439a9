from fairseq_umt.text.word_splitting import select_word_splitters


def test_select_word_splitters_ignores_spaces_for_unsegmented_alphabet(text):
    lines = (text / "mono.avo").read_text().splitlines()[:1000]
    splits = select_word_splitters(
        {"spaced": lines, "solid": [line.replace(" ", "") for line in lines]}, ["solid"]
    )
    assert any(" " in form.strip() for line in lines[:50] for form in splits["spaced"](line))
    assert "".join(splits["solid"]("Vetova☃ßKeko.")) == "Vetova☃ßKeko."
