"""The quality and the cost of the document front end, for one model and one test pair."""

import random
import time
from collections import Counter
from itertools import islice
from pathlib import Path

import regex
import sacrebleu
import torch

from fairseq_umt.generation.frontend import DocumentTranslator
from fairseq_umt.generation.hybrid import load_engine
from fairseq_umt.text.readers import read_lines

NUMBER = regex.compile(r"\d+(?:(?:[.,:]|\s(?=\d{3}\b))\d+)*")
FINAL_PUNCTUATION = regex.compile(r"\p{Sentence_Terminal}\W*$")
WORD = regex.compile(r"\w+")


def add_arguments(parser):
    parser.add_argument("model", type=Path)
    parser.add_argument("source_file", type=Path)
    parser.add_argument("reference_file", type=Path)
    parser.add_argument("--from", dest="source", required=True, metavar="LANG")
    parser.add_argument("--to", dest="target", required=True, metavar="LANG")
    parser.add_argument("--lines", type=int, help="use only the first lines")
    parser.add_argument("--terms", type=int, default=200, help="size of the random glossary")
    parser.add_argument("--cpu", action="store_true")


class TimedEngine:
    """Records the duration of each search of an engine."""

    def __init__(self, engine, clock):
        self.engine, self.clock, self.durations = engine, clock, []

    def __getattr__(self, name):
        return getattr(self.engine, name)

    def translate_n_best(self, *args, **options):
        start = self.clock()
        results = self.engine.translate_n_best(*args, **options)
        self.durations.append(self.clock() - start)
        return results


def group_lines(sources):
    """Returns groups of two and three line indices in turn.

    A line without final punctuation ends its group, since nothing would mark the boundary.
    """
    groups = [[]]
    for index, line in enumerate(sources):
        groups[-1].append(index)
        if len(groups[-1]) == 3 - len(groups) % 2 or not FINAL_PUNCTUATION.search(line):
            groups.append([])
    return [group for group in groups if group]


def join_lines(lines, groups):
    return [" ".join(lines[index] for index in group) for group in groups]


def format_bleu(outputs, references):
    cased, caseless = (
        sacrebleu.corpus_bleu(outputs, [references], lowercase=lowercase).score
        for lowercase in (False, True)
    )
    return f"BLEU {cased:5.2f}, lower-cased {caseless:5.2f}"


def count_numbers(line, *, separators_only=False):
    """Counts the numbers of `line` by their digit groups, ignoring which separators they have."""
    numbers = (tuple(regex.findall(r"\d+", number)) for number in NUMBER.findall(line))
    return Counter(groups for groups in numbers if len(groups) > 1 or not separators_only)


def format_numbers(sources, outputs):
    cells = []
    for label, separators_only in (("numbers kept", False), ("with separators", True)):
        expected = [count_numbers(line, separators_only=separators_only) for line in sources]
        kept = sum(
            (numbers & count_numbers(output)).total()
            for numbers, output in zip(expected, outputs, strict=True)
        )
        cells.append(f"{label} {kept}/{sum(numbers.total() for numbers in expected)}")
    added = sum(
        (count_numbers(output) - count_numbers(line)).total()
        for line, output in zip(sources, outputs, strict=True)
    )
    return ", ".join([*cells, f"invented {added}"])


def build_glossary(sources, term_count):
    """Maps random source words to invented terms, which no engine writes unless it is forced to."""
    words = sorted(
        {word.lower() for line in sources for word in regex.findall(r"\b\p{L}{5,}\b", line)}
    )
    generator = random.Random(0)
    return {
        word: "Qx" + "".join(generator.choices("abcdefghijklmnopqrstuvwxyz", k=7))
        for word in generator.sample(words, min(term_count, len(words)))
    }


def format_terms(sources, outputs, glossary):
    kept = total = 0
    for line, output in zip(sources, outputs, strict=True):
        expected = Counter(
            glossary[word] for word in WORD.findall(line.lower()) if word in glossary
        )
        kept += (expected & Counter(WORD.findall(output))).total()
        total += expected.total()
    return f"terms kept {kept}/{total}"


def main(args, temp_directory):
    sources, references = (
        list(islice(read_lines(path), args.lines))
        for path in (args.source_file, args.reference_file)
    )
    direction = args.source, args.target
    engine = load_engine(args.model, cpu=args.cpu)

    def print_row(label, *cells):
        print(f"{label:26}{', '.join(cells)}", flush=True)

    outputs = engine.translate(sources, *direction)
    print_row("engine alone", format_bleu(outputs, references), format_numbers(sources, outputs))

    # CPU time is unaffected by other processes, but would count each of the engine's threads.
    clock = time.process_time if torch.get_num_threads() == 1 else time.perf_counter
    timed_engine = TimedEngine(engine, clock)
    translator, start = DocumentTranslator(timed_engine), clock()
    outputs = translator.translate(sources, *direction)
    front_end_fraction = 1 - timed_engine.durations[0] / (clock() - start)
    print_row("clean", format_bleu(outputs, references), format_numbers(sources, outputs))
    print_row("front end", f"{front_end_fraction:.1%} of the time, with retries and alignment")

    groups = group_lines(sources)
    joined_references = join_lines(references, groups)
    print_row(
        "clean, joined afterwards", format_bleu(join_lines(outputs, groups), joined_references)
    )
    outputs = translator.translate(join_lines(sources, groups), *direction)
    print_row("2 or 3 sentences a line", format_bleu(outputs, joined_references))

    outputs = translator.translate([line.upper() for line in sources], *direction)
    # Upper case loses distinctions such as that of ß and ss, in the references too.
    print_row("upper case", format_bleu(outputs, [line.upper() for line in references]))

    glossary = build_glossary(sources, args.terms)
    translator = DocumentTranslator(engine, glossary=list(glossary.items()))
    outputs = translator.translate(sources, *direction)
    print_row("random glossary", format_terms(sources, outputs, glossary))
