"""Imported translators compared with the libraries that saved them."""

import json
import shutil

import pytest
import sentencepiece
import torch
import transformers
from commands import run_command
from fairseq import checkpoint_utils
from families import save_sentencepiece

import fairseq_umt.plugin  # noqa: F401
from fairseq_umt.checkpoints.loading import open_model
from fairseq_umt.data.symbols import EOS
from fairseq_umt.errors import InputError
from fairseq_umt.generation.beam_search import BeamSearch
from fairseq_umt.generation.greedy import LengthLimit
from fairseq_umt.nn.transformer import shift_targets_right

STEPS = 12
FAIRSEQ_VARIANTS = {
    "post-norm, untied embeddings": [],
    "pre-norm, tied embeddings": [
        *("--encoder-normalize-before", "--decoder-normalize-before", "--share-all-embeddings"),
        *("--activation-fn", "gelu"),
    ],
    "learned positions": [
        *("--encoder-learned-pos", "--decoder-learned-pos", "--layernorm-embedding"),
        *("--no-scale-embedding", "--share-decoder-input-output-embed"),
    ],
}


@pytest.fixture(scope="module")
def pair(text):
    return [(text / f"test.{name}").read_text().splitlines()[0] for name in ("avo", "ulmi")]


def run_imported_model(path, source, target, tmp_path):
    """Imports and reloads `path`. Returns each subword's logits, and the greedy output."""
    open_model(path).save(tmp_path / "imported")
    checkpoint = open_model(tmp_path / "imported")
    metadata, model = checkpoint.metadata, checkpoint.load_model("cpu", torch.float32)
    assert metadata.directions == [("avo", "ulmi")]
    source = torch.tensor([[*metadata.source_vocabulary.encode([source])[0], EOS]])
    target = torch.tensor([[*metadata.vocabulary.encode([target])[0], EOS]])
    languages = torch.zeros(1, dtype=torch.int64)
    states, layout = model.decode(
        shift_targets_right(target), languages, model.encode(source, languages)
    )
    subwords = metadata.vocabulary.subwords
    logits = dict(zip(subwords, model.compute_logits(layout.unpack(states))[0].T, strict=True))
    del logits["<s>"], logits["<mask>"]
    ((best,),) = BeamSearch(1, limit=LengthLimit(0, STEPS))(model, source, 0, 1)
    return logits, [subwords[id_] for id_ in best.tokens[:-1]]


@pytest.mark.parametrize("is_shared", [True, False])
@torch.no_grad()
def test_import_marian_matches_transformers(marian, is_shared, pair, tmp_path):
    directory = marian(is_shared)
    logits, output = run_imported_model(directory, *pair, tmp_path)
    tokenizer = transformers.MarianTokenizer.from_pretrained(directory)
    model = transformers.MarianMTModel.from_pretrained(directory).eval()
    ids = json.loads((directory / ("vocab.json" if is_shared else "target_vocab.json")).read_text())
    batch = tokenizer(pair[0], text_target=pair[1], return_tensors="pt")
    expected = model(**batch).logits[0][:, [*map(ids.get, logits)]]
    torch.testing.assert_close(torch.stack([*logits.values()], 1), expected, atol=1e-4, rtol=0)
    suppressed = [ids["<unk>"], ids["<pad>"]]
    generated = model.generate(
        batch["input_ids"],
        num_beams=1,
        min_new_tokens=1,
        max_new_tokens=STEPS + 1,
        suppress_tokens=suppressed,
    )
    assert [*map(ids.get, output)] == generated[0, 1:-1].tolist()


@pytest.fixture(scope="module")
def fairseq_data(text, tmp_path_factory):
    directory = tmp_path_factory.mktemp("fairseq")
    lines = {name: (text / f"valid.{name}").read_text().splitlines() for name in ("avo", "ulmi")}
    save_sentencepiece([*lines["avo"], *lines["ulmi"]], directory / "joint.model")
    model = sentencepiece.SentencePieceProcessor(str(directory / "joint.model"))
    for name, language_lines in lines.items():
        split = model.encode(language_lines, out_type=str)
        (directory / f"text.{name}").write_text("".join(f"{' '.join(line)}\n" for line in split))
    flags = "-s", "avo", "-t", "ulmi", "--trainpref", directory / "text", "--joined-dictionary"
    run_command("fairseq-preprocess", *flags, "--destdir", directory)
    return directory


def train_fairseq_model(data, directory, flags):
    sizes = {"layers": 2, "embed-dim": 32, "ffn-embed-dim": 48, "attention-heads": 4}
    size_flags = [
        f"--{stack}-{name}={size}"
        for stack in ("encoder", "decoder")
        for name, size in sizes.items()
    ]
    # Steps this large leave no norm or bias at its initial value.
    steps = "--optimizer", "adam", "--lr", 0.05, "--max-update", 2, "--max-tokens", 400
    common = "--cpu", "--disable-validation", "--num-workers", 0, "--save-dir", directory
    run_command(
        "fairseq-train", data, "--arch", "transformer", *size_flags, *steps, *common, *flags
    )
    return directory / "checkpoint_last.pt"


@pytest.mark.parametrize("variant", FAIRSEQ_VARIANTS)
@torch.no_grad()
def test_import_fairseq_transformer_matches_fairseq(fairseq_data, variant, pair, tmp_path):
    path = train_fairseq_model(fairseq_data, tmp_path, FAIRSEQ_VARIANTS[variant])
    logits, output = run_imported_model(path, *pair, tmp_path)
    (model,), _, task = checkpoint_utils.load_model_ensemble_and_task([str(path)])
    dictionary = task.target_dictionary
    tokenizer = sentencepiece.SentencePieceProcessor(str(fairseq_data / "joint.model"))
    source, target = (
        dictionary.encode_line(
            " ".join(tokenizer.encode(line, out_type=str)), add_if_not_exist=False
        )[None].long()
        for line in pair
    )

    def compute_reference_logits(previous):
        return model.eval()(source, torch.tensor([source.shape[1]]), previous)[0][0]

    expected = compute_reference_logits(target.roll(1))[:, [*map(dictionary.index, logits)]]
    torch.testing.assert_close(torch.stack([*logits.values()], 1), expected, atol=1e-4, rtol=0)
    generated = [EOS]
    while len(generated) <= STEPS and EOS not in generated[1:]:
        last = compute_reference_logits(torch.tensor([generated]))[-1]
        last[[0, 1, 3]] = -torch.inf
        if len(generated) == 1:
            last[EOS] = -torch.inf
        generated.append(int(last.argmax()))
    assert output == [dictionary[id_] for id_ in generated if id_ != EOS]

    if not FAIRSEQ_VARIANTS[variant]:
        (tmp_path / "dict.avo.txt").write_text("a 1\n")
        with pytest.raises(InputError, match=r"dict\.avo\.txt gives 5"):
            open_model(path)


def test_import_marian_rejects_missing_file(marian, tmp_path):
    shutil.copytree(marian(True), tmp_path / "model")
    (tmp_path / "model" / "target.spm").unlink()
    with pytest.raises(InputError, match=r"model: .*target\.spm"):
        open_model(tmp_path / "model")
