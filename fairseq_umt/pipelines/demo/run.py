"""The `run` pipeline from end to end, on generated text."""

from itertools import permutations
from pathlib import Path

from fairseq_umt.data.prepare import RawText
from fairseq_umt.generation.neural import NeuralTranslator
from fairseq_umt.pipelines.demo.grammar import LANGUAGES, Grammar
from fairseq_umt.pipelines.run import train_translator
from fairseq_umt.pipelines.run_config import RunConfig
from fairseq_umt.storage.atomic import atomic_directory
from fairseq_umt.text.metrics import compute_bleu, compute_bleu_statistics
from fairseq_umt.text.readers import read_lines

_TRAIN_SIZE, _TEST_SIZE, _EXAMPLE_COUNT = 20_000, 500, 3
_EPOCHS = 5
_MIN_EXPECTED_BLEU = 40


def write_corpora(directory: Path, train_size: int, test_size: int, seed: int = 1) -> None:
    """Writes `mono.LANG`, with disjoint frames in each language, and a parallel `test.LANG`."""
    grammar = Grammar(seed)
    frames = grammar.sample_frames(test_size + len(LANGUAGES) * train_size)
    with atomic_directory(directory) as temp_directory:
        for index, language in enumerate(LANGUAGES):
            for split, split_frames in (
                ("test", frames[:test_size]),
                ("mono", frames[test_size + index :: len(LANGUAGES)]),
            ):
                lines = (f"{grammar.realize_frame(frame, language)}\n" for frame in split_frames)
                (temp_directory / f"{split}.{language}").write_bytes("".join(lines).encode())


def run_demo(directory: Path, minutes: float | None, cpu: bool, precision: str) -> None:
    """Generates text and trains in `directory`, then prints example translations and test BLEU."""
    print(
        "Avo and Ulmi are artificial languages, made by a seeded grammar. They differ in words,\n"
        f"word order and inflection. Training sees {_TRAIN_SIZE:,} sentences of each,\n"
        "and no translation. Real languages are much harder.\n",
        flush=True,
    )
    text_directory = directory / "text"
    if not text_directory.exists():
        write_corpora(text_directory, _TRAIN_SIZE, _TEST_SIZE)
    config = RunConfig(
        [RawText("train", {name: text_directory / f"mono.{name}"}) for name in LANGUAGES],
        minutes=minutes,
        epochs=_EPOCHS,
        arch="umt_nano",
        smt=False,
        cpu=cpu,
        precision=precision,
    )
    checkpoint = train_translator(config, directory / "run")

    translator = NeuralTranslator(checkpoint, cpu=cpu, precision=precision)
    for source, target in permutations(LANGUAGES):
        sources, references = (
            list(read_lines(text_directory / f"test.{language}")) for language in (source, target)
        )
        outputs = translator.translate(sources, source, target)
        for index in range(_EXAMPLE_COUNT):
            print()
            for label, lines in ((source, sources), ("output", outputs), ("reference", references)):
                print(f"{label:>10}: {lines[index]}")
        score = compute_bleu(compute_bleu_statistics(outputs, references))
        print(f"\nBLEU {source} -> {target} on {len(sources)} unseen sentences: {score:.1f}")
        if score < _MIN_EXPECTED_BLEU:
            print("That is too little training, as on a busy machine; give more --minutes.")
