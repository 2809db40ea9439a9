import pytest

import fairseq_umt
from fairseq_umt.embeddings.sentence.loading import load_embedder

UNKNOWN_LINES = ["ᱥᱟᱱ ᱛᱟᱲ ᱤᱯ.", "ᱟᱹᱨ ᱥᱤ ᱫᱚᱢ."]


@pytest.mark.parametrize("family", ["bert", "xlm-roberta"])
def test_embed_rejects_unknown_script(command, hugging_face, family, tmp_path):
    (tmp_path / "text").write_text("\n".join(UNKNOWN_LINES))
    message = "100.0% of the tokens are unknown"
    error = command("embed", "text", "--model", hugging_face(family), "--out", "x.npy", fails=True)
    assert f"text: {message}" in error
    assert not (tmp_path / "x.npy").exists()
    with pytest.raises(fairseq_umt.InputError, match=message):
        fairseq_umt.embed(UNKNOWN_LINES, hugging_face(family))


def test_mine_reports_unknown_rate_and_skips_unknown_lines(hugging_face, text, caplog):
    known_lines = (text / "test.avo").read_text().splitlines()[:2]
    lines, model = [*known_lines, *UNKNOWN_LINES], hugging_face("bert")
    pairs = fairseq_umt.mine(lines, lines, model, margin="absolute")
    assert sorted(pair[1:] for pair in pairs) == [(0, 0), (1, 1)]
    word_token_count = sum(
        len(ids) - 1 for ids in load_embedder(model).tokenize(known_lines)
    )  # without the period
    assert f"{6 / (6 + word_token_count):.1%} unknown tokens" in caplog.text


def test_embed_rejects_words_without_vectors(tmp_path):
    (tmp_path / "x.vec").write_text("2 2\nthe 1 0\ncat 0 1\n")
    with pytest.raises(fairseq_umt.InputError, match=r"80\.0% of the tokens are unknown"):
        fairseq_umt.embed(["Die Katze schläft hier, cat."], tmp_path / "x.vec")
