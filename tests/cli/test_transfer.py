"""Transfer to kir, which is avo in another alphabet, so a good initialization learns it fast."""

import shutil

import pytest
import sacrebleu
import torch
from commands import (
    parse_generate_output,
    parse_log_records,
    run_command,
    run_fairseq,
    run_training,
)

from fairseq_umt.checkpoints.checkpoint import Checkpoint
from fairseq_umt.checkpoints.loading import open_model
from fairseq_umt.data.dataset import PreparedDataset
from fairseq_umt.embeddings.word.files import write_word_vectors
from fairseq_umt.generation.neural import NeuralTranslator
from fairseq_umt.pipelines.demo.grammar import Grammar
from fairseq_umt.training.transfer.child import build_joint_child
from fairseq_umt.training.transfer.embedding_init import EmbeddingInit
from fairseq_umt.training.transfer.parent import ParentModel
from fairseq_umt.training.transfer.subword_alignment import load_or_align_subwords

GRAMMAR = Grammar(seed=1)
TASK = {"task": "aligned_transfer"}
CIPHER = str.maketrans("ptkvsnaeoPTKVSN", "птквснаеоПТКВСН")


@pytest.fixture(scope="module")
def kir(text, tmp_path_factory):
    directory = tmp_path_factory.mktemp("kir")
    for name in ("pairs", "valid", "test", "mono"):
        avo = (text / f"{name}.avo").read_text().translate(CIPHER)
        (directory / f"{name}.kir").write_text(avo.replace(" ", "\xa0", 50))
        (directory / f"{name}.unspaced").write_text(avo.replace(" ", ""))
        shutil.copy(text / f"{name}.ulmi", directory)
    return directory


def run_prepare(text, source, target, parent, output_directory, *flags, **options):
    splits = {"--parallel": "pairs", "--valid": "valid", "--test": "test"}
    texts = [
        f"{flag}={source}={text / name}.{source},{target}={text / name}.{target}"
        for flag, name in splits.items()
    ]
    return run_command(
        "fairseq-umt",
        "prepare",
        *texts,
        "--parent",
        parent,
        "--out",
        output_directory,
        *flags,
        **options,
    )


def run_transfer(data, directory, parent, *flags, **options):
    return run_training(
        data, directory, "--parent", parent, *flags, model=["--arch", "umt"], **TASK, **options
    )


def test_child_learns_to_translate_and_needs_no_parent_file(kir, translator, tmp_path):
    data, child, parent = tmp_path / "data", tmp_path / "child", tmp_path / "parent.pt"
    shutil.copy(translator, parent)
    run_prepare(kir, "kir", "ulmi", parent, data)
    flags = (
        "--warmup-updates",
        20,
        "--decay-updates",
        151,
        "--dropout",
        0,
        "--freeze",
        "decoder,target-embeddings",
    )
    output = run_transfer(data, child, parent, *flags, "--max-update", 150)
    assert "% of tokens; aligned " in output
    assert parse_log_records(output, "valid")[-1]["bleu_kir-ulmi"] > 30
    table = (data / "links.tsv").read_bytes()
    run_command("fairseq-umt", "align", data)
    assert (data / "links.tsv").read_bytes() == table

    parent.unlink()
    run_transfer(data, child, parent, *flags, "--max-update", 151)
    before, after = (
        Checkpoint.open(path).weights for path in (translator, child / "checkpoint_last.pt")
    )
    changed = {
        name.split(".")[0]
        for name in after.keys() & before
        if not torch.equal(after[name], before[name])
    }
    assert changed == {"encoder", "position_embeddings"}  # plus the language embedding

    source, references = (
        (kir / "test.kir").read_bytes(),
        (kir / "test.ulmi").read_text().splitlines(),
    )
    translated = run_command(
        "fairseq-umt", "translate", child, "--from", "kir", "--to", "ulmi", stdin=source
    ).splitlines()
    assert sacrebleu.corpus_bleu(translated, [references]).score > 30
    path = "--path", child / "checkpoint_best.pt", "-s", "kir", "-t", "ulmi"
    run_command(
        "fairseq-umt",
        "prepare",
        "--model",
        child,
        "--out",
        tmp_path / "test",
        f"--test=kir={kir}/test.kir,ulmi={kir}/test.ulmi",
    )
    generated = run_fairseq("generate", tmp_path / "test", *path, **TASK)
    assert parse_generate_output(generated, "T") == references
    assert (
        parse_generate_output(generated, "S") == source.decode().replace("\xa0", " ").splitlines()
    )
    interactive = run_fairseq("interactive", data, *path, stdin=source, **TASK)
    for output in (generated, interactive):  # other batches round differently
        assert sum(map(str.__eq__, parse_generate_output(output, "D"), translated)) > 90
    error = run_command(
        "fairseq-umt", "translate", child, "--from", "ulmi", "--to", "kir", fails=True
    )
    assert "translates kir to ulmi, and not ulmi to kir" in error

    (data / "links.tsv").write_bytes(table + b"no\tsuch\t1\n")
    assert f"line {table.count(10) + 1} is not" in run_command(
        "fairseq-umt", "align", data, fails=True
    )
    (data / "links.tsv").write_bytes(b"")
    assert "contains no alignments" in run_command("fairseq-umt", "align", data, fails=True)


def test_alignments_lower_loss_of_new_target_side(kir, translator, tmp_path):
    run_prepare(kir, "ulmi", "kir", translator, tmp_path / "data", "--algorithm", "bpe")

    def compute_loss(method):
        flags = "--embedding-start", method, "--max-update", 30, "--warmup-updates", 100
        output = run_transfer(tmp_path / "data", tmp_path / method, translator, *flags)
        return parse_log_records(output, "valid")[-1]["nll_loss"]

    assert compute_loss("weighted") < compute_loss("identical") - 0.5


def test_unsegmented_script_is_aligned_by_subword(kir, text, translator, tmp_path):
    run_prepare(kir, "unspaced", "ulmi", translator, tmp_path / "data")
    data = PreparedDataset.open(tmp_path / "data")
    best = {
        data.source_vocabulary.subwords[child_token]: ranked[0][0]
        for child_token, ranked in load_or_align_subwords(data).items()
    }
    nouns = {
        avo.translate(CIPHER): data.vocabulary.encode([f"{ulmi} {ulmi}sh"])[0]
        for avo, ulmi in zip(*(words["noun"] for words in GRAMMAR.lexicons.values()), strict=True)
    }
    is_correct = [best[noun] in nouns[noun] for noun in nouns.keys() & best.keys()]
    assert len(is_correct) > 20
    assert sum(is_correct) > 0.7 * len(is_correct)


def test_marian_parent_trains_child_and_rejects_other_target(kir, marian, data, tmp_path):
    parent = marian(False)
    error = run_prepare(kir, "ulmi", "kir", parent, tmp_path / "data", fails=True)
    assert "translates avo to ulmi, but a parent for ulmi to kir" in error
    assert "was not prepared with `--parent" in run_transfer(
        data, tmp_path, parent, "-s", "avo", "-t", "ulmi", fails=True
    )
    run_prepare(kir, "kir", "ulmi", parent, tmp_path / "data")
    output = run_transfer(
        tmp_path / "data", tmp_path, parent, "--max-update", 20, "--warmup-updates", 1
    )
    losses = [log["loss"] for log in parse_log_records(output, "train_inner")]
    assert losses[-1] < losses[0] - 1
    assert "only --task aligned_transfer" in run_training(
        tmp_path / "data", tmp_path / "other", fails=True
    )


def test_generate_with_imported_parent_matches_translate(marian, text, tmp_path):
    model, data = tmp_path / "model", tmp_path / "data"
    run_command("fairseq-umt", "import", marian(True), "--langs", "de", "en", "--out", model)
    run_command(
        "fairseq-umt",
        "prepare",
        "--model",
        model,
        f"--test=de={text}/test.avo,en={text}/test.ulmi",
        "--out",
        data,
    )
    output = run_fairseq(
        "generate", data, "--path", model / "model.pt", "--beam", 1, "--precision", "fp32", **TASK
    )
    lines = (text / "test.avo").read_text().splitlines()
    assert parse_generate_output(output, "D") == NeuralTranslator(
        model, precision="fp32"
    ).translate(lines, "de", "en", 1)


def test_build_joint_child_aligns_through_mapped_vectors(kir, text, translator, tmp_path):
    data = tmp_path / "data"
    texts = f"--mono=kir={kir}/mono.kir", f"--mono=ulmi={kir}/mono.ulmi"
    run_command("fairseq-umt", "prepare", *texts, "--out", data)
    words = {
        language: (kir / f"mono.{language}").read_text().lower().replace(".", "").split()
        for language in ("kir", "ulmi")
    }
    # A planted mapping, which pairs the two languages' words in some order.
    words = {
        language: sorted(set(language_words), key=lambda word: (-len(word), word))[:50]
        for language, language_words in words.items()
    }
    for language, language_words in words.items():
        write_word_vectors(data / f"mapped.kir-ulmi.{language}.vec", language_words, torch.eye(50))
    parent, dataset = open_model(translator), PreparedDataset.open(data)
    child = build_joint_child(
        ParentModel(parent), dataset, dataset.languages, EmbeddingInit("mean")
    )
    for child_word, parent_word in zip(*words.values(), strict=True):
        (token,) = dataset.vocabulary.encode([child_word])[0]
        rows = parent.weights["token_embeddings"][
            sorted({*parent.metadata.vocabulary.encode([parent_word])[0]})
        ]
        torch.testing.assert_close(child.weights["token_embeddings"][token], rows.mean(0))

    run_training(
        data,
        tmp_path,
        "--parent",
        translator,
        "--max-update",
        1,
        "--lr",
        0,
        model=["--arch", "umt"],
    )
    trained = Checkpoint.open(tmp_path).weights
    assert torch.equal(
        trained["decoder.0.cross_out.weight"], parent.weights["decoder.0.cross_out.weight"]
    )
    assert torch.equal(trained["language_embeddings"][1], parent.weights["language_embeddings"][1])
