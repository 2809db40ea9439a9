"""Builds a mining benchmark in BUCC format: parallel sentences mixed into monolingual text."""

import random
from collections.abc import Mapping
from pathlib import Path

from fairseq_umt.errors import InputError
from fairseq_umt.storage.atomic import atomic_directory
from fairseq_umt.text.corpus_reader import CorpusFile, read_aligned, read_sentences


def build_mining_benchmark(
    parallel: Mapping[str, CorpusFile],
    mono: Mapping[str, CorpusFile],
    distractors_per_pair: int,
    seed: int,
    output_directory: Path,
) -> int:
    """Writes the corpora `pile.LANG` and the list `gold`, and returns the number of gold pairs.

    Each corpus has `distractors_per_pair` sentences of `mono` for each sentence of `parallel`.
    """
    if mono.keys() != parallel.keys():
        raise InputError(f"give one --mono file for each of {' and '.join(parallel)}")
    pairs, seen = [], set[str]()
    for pair in read_aligned([*parallel.values()]):
        if all(pair) and seen.isdisjoint(pair):  # keeps the gold list one-to-one
            pairs.append(pair)
        seen.update(pair)
    distractors = [
        [*dict.fromkeys(line for line in read_sentences(mono[language]) if line not in seen)]
        for language in parallel
    ]
    pair_count = min(len(pairs), *(len(lines) // distractors_per_pair for lines in distractors))
    if not pair_count:
        raise InputError(
            f"{', '.join(map(str, mono.values()))}: "
            f"too few new sentences for --one-in {distractors_per_pair}"
        )

    generator = random.Random(seed)
    gold_pairs, gold = generator.sample(pairs, pair_count), []
    with atomic_directory(output_directory) as directory:
        columns = zip(*gold_pairs, strict=True)
        for language, gold_lines, lines in zip(parallel, columns, distractors, strict=True):
            corpus = [*gold_lines, *generator.sample(lines, distractors_per_pair * pair_count)]
            generator.shuffle(corpus)
            ids = {line: f"{language}-{index:09}" for index, line in enumerate(corpus)}
            (directory / f"pile.{language}").write_bytes(
                "".join(f"{id_}\t{line}\n" for line, id_ in ids.items()).encode()
            )
            gold.append([ids[line] for line in gold_lines])
        (directory / "gold").write_bytes(
            "".join(
                f"{source}\t{target}\n" for source, target in sorted(zip(*gold, strict=True))
            ).encode()
        )
    return pair_count
