import ctranslate2
import pytest
import sentencepiece

from fairseq_umt.cli import main
from fairseq_umt.generation.neural import NeuralTranslator


@pytest.mark.parametrize("kind", ["trained", "marian"])
def test_export_ctranslate2_matches_greedy_output(kind, request, text, tmp_path):
    model = (
        request.getfixturevalue("translator")
        if kind == "trained"
        else request.getfixturevalue("marian")(False)
    )
    output_directory = tmp_path / "exported"
    assert not main(
        ["export", str(model), "--from", "avo", "--to", "ulmi", "--out", str(output_directory)]
    )
    source, target = (
        sentencepiece.SentencePieceProcessor(str(output_directory / f"{side}.sentencepiece.model"))
        for side in ("source", "target")
    )
    exported, original = (
        ctranslate2.Translator(str(output_directory)),
        NeuralTranslator(model, precision="fp32"),
    )
    lines = (text / "test.avo").read_text().splitlines()[:20]
    for line, expected in zip(lines, original.translate(lines, "avo", "ulmi", beam=1), strict=True):
        subwords = source.encode(line, out_type=str)
        (result,) = exported.translate_batch(
            [subwords], beam_size=1, max_decoding_length=2 * len(subwords) + 12
        )
        assert " ".join(target.decode(result.hypotheses[0]).split()) == expected
