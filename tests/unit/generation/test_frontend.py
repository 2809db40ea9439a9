import math
import random
import time
from collections import Counter

import pytest
import regex

from fairseq_umt import InputError
from fairseq_umt.generation.frontend import DocumentTranslator
from fairseq_umt.text.glossary import write_glossary
from fairseq_umt.text.hypotheses import Translation

WORDS = [
    "der",
    "die",
    "Hund",
    "Katze",
    "Garten",
    "Straße",
    "rennt",
    "schläft",
    "heute",
    "schnell",
    "neben",
]
ENGLISH = dict(
    zip(
        WORDS,
        [
            "the",
            "this",
            "dog",
            "cat",
            "garden",
            "street",
            "runs",
            "sleeps",
            "today",
            "fast",
            "near",
        ],
        strict=True,
    )
)
NUMBERS = ["7", "2031", "98765", "3.5", "12,50", "1.250.000", "14:30", "01.02.2031", "-40", "١٩٨٤"]
VERBATIM = [
    "https://example.org/a_1?b=2&C=d",
    "www.example.org/x(1)",
    "max.power+9@example.org",
    "report.pdf",
    "@someone",
    "{count}",
    "東京",
    "Ωmega",
    "привет мир",
    "5\u202f000\u00a0₴",
]
MARKUP = ["😀", "👨\u200d👩\u200d👧", "🇰🇪", "1️⃣", '<img alt="a. B 3">', "<br/>", "&amp;"]


class FakeEngine:
    """Applies `transform` to each sentence. It aligns copies, and the words of `ENGLISH`."""

    feature_count = 1
    is_phrase_based = False

    def __init__(self, transform=str):
        self.transform, self.batches = transform, []

    def check_direction(self, source, target):
        pass

    def translate_n_best(self, lines, source, target, beam, count, *, avoid_new_digits=False):
        self.batches.append(lines)
        self.avoids_new_digits = avoid_new_digits
        outputs = [self.transform(line) for line in lines]
        n_best_lists = [[text] if isinstance(text, str) else text for text in outputs]
        return [
            [Translation(text, 0.5, -rank * len(text), (1.0,)) for rank, text in enumerate(texts)][
                :count
            ]
            for texts in n_best_lists
        ]

    def align_ranges(self, queries, source, target):
        def align_range(sentence, start, end, translation):
            if sentence == translation:
                return start, end
            match = regex.search(rf"\b{ENGLISH.get(sentence[start:end], '$^')}\b", translation)
            return match and match.span()

        return [align_range(*query) for query in queries]

    def compute_word_costs(self, words, language):
        entries = {*WORDS, *ENGLISH.values()}
        return [math.inf if word == "₴" else 1 if word in entries else 2 for word in words]

    def score_words(self, lines, language):
        return None

    def get_scripts(self, language):
        return {"Latn", "Hani"} if language == "zh" else {"Latn"}


def translate_words(line):
    """A case-sensitive engine: it knows each word in one form, and capitalized at the start."""
    line = regex.sub(r"^D(?=er|ie)", "d", line)
    return regex.sub(r"\p{L}+", lambda match: ENGLISH.get(match[0], "unknown"), line)


def translate(line, transform=translate_words, source="de", target="en", **options):
    translator = DocumentTranslator(FakeEngine(transform), **options)
    return translator.translate([line], source, target)[0]


def sample_line(generator):
    """Returns a line of sentences and spans, and the spans."""
    line, spans = generator.choice(["", "", "  ", "- ", "12. ", "• ", "(b) "]), []
    for _ in range(generator.randint(1, 4)):
        tokens = [generator.choice(["Der", "Die"]), "rennt", "schläft"]
        for _ in range(generator.randint(0, 8)):
            token = generator.choice(generator.choice([WORDS, WORDS, NUMBERS, VERBATIM, MARKUP]))
            if token not in WORDS:
                spans.append(token)
            if generator.random() < 0.15:
                token = f"<b>{token}</b>"
                spans += "<b>", "</b>"
            elif generator.random() < 0.15:
                token = generator.choice(["({})", "{},", "„{}“"]).format(token)
            tokens.insert(generator.randint(1, len(tokens)), token)
        line += " ".join(tokens) + generator.choice(".!?") + generator.choice([" ", "  ", "\t"])
    return line, spans


@pytest.mark.parametrize("is_phrase_based", [False, True])
def test_translate_with_identity_engine_returns_each_line(is_phrase_based):
    generator = random.Random(0)
    lines = [sample_line(generator)[0] for _ in range(300)]
    engine = FakeEngine()
    engine.is_phrase_based = is_phrase_based
    for output, line in zip(
        DocumentTranslator(engine).translate(lines, "de", "de"), lines, strict=True
    ):
        assert output == line
    assert len(engine.batches) == 1


def test_translate_with_adversarial_engine_keeps_spans_and_adds_no_digits():
    generator = random.Random(1)

    def corrupt(line):
        tokens = regex.findall(r"\w+|\S", line)
        tokens = generator.choices(tokens, k=generator.randint(0, 2 * len(tokens)))
        tokens += [str(generator.randrange(3000)) for _ in range(generator.randint(0, 2))]
        generator.shuffle(tokens)
        return "".join(token + generator.choice(["", " ", " "]) for token in tokens)

    lines, span_lists = zip(*(sample_line(generator) for _ in range(300)), strict=True)
    outputs = DocumentTranslator(FakeEngine(corrupt)).translate(lines, "de", "en")
    for line, spans, output in zip(lines, span_lists, outputs, strict=True):
        # A decimal or group mark may follow the target language.
        line, output = (regex.sub(r"(?<=\d)[., ](?=\d)", ".", text) for text in (line, output))
        for span, count in Counter(spans).items():
            assert output.count(regex.sub(r"(?<=\d),", ".", span)) >= count, (line, output)
        assert Counter(regex.findall(r"\d+", output)) == Counter(regex.findall(r"\d+", line))


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("Der Hund rennt.  Die Katze schläft!", "The dog runs.  This cat sleeps!"),
        ("Der <b>Hund</b> rennt 😀", "The <b>dog</b> runs 😀"),
        ("<li>Der Hund</li><li>Die Katze</li>", "<li>The dog</li><li>This cat</li>"),
        ("2) Der Hund 🐶 rennt.", "2) The dog 🐶 runs."),
        ("DER HUND RENNT NEBEN DER STRASSE.", "THE DOG RUNS NEAR THE STREET."),
        ("DER HUND RENNT www.example.org/a", "THE DOG RUNS www.example.org/a"),
        ("Der Hund Rennt Heute Schnell", "The Dog Runs Today Fast"),
        ("Der HUND rennt.", "The DOG runs."),
        ("Die Katze rennt DER <i>HUND</i> schnell.", "This cat runs THE <i>DOG</i> fast."),
        ("\u200eDer Hu\u200bnd ren\u200cnt\u2060.", "The dog runs."),
    ],
)
def test_translate_restores_layout_and_casing(line, expected):
    assert translate(line) == expected


@pytest.mark.parametrize(
    "line", ["", " \t", "4711", "---", "\u200b", "東京", "😀", "<hr>", "a@b.org"]
)
def test_translate_returns_line_without_words_unchanged(line):
    assert translate(line, lambda _: "Invented.") == line


@pytest.mark.parametrize(
    ("line", "output", "expected"),
    [
        ("Der Hund rennt 1998 heute.", "The dog runs 1999 today.", "The dog runs 1998 today."),
        ("Der Hund rennt 3,5 heute.", "The dog runs 3.5 today.", "The dog runs 3.5 today."),
        ("Der Hund rennt 3,5 heute.", "The dog runs 35 today.", "The dog runs 3,5 today."),
        ("Der Hund rennt 3,5 heute.", "The dog runs 5. 3 today.", "The dog runs 3,5 today."),
        ("Der Hund rennt 14:30 heute.", "The dog runs 14.30 today.", "The dog runs 14:30 today."),
        ("Heute rennt 8 der Hund.", "Today the dog runs.", "Today the dog runs 8."),
        ("Der Hund rennt heute.", "The 12 dog runs today.", "The dog runs today."),
        ("Der Hund rennt 10\u00a0km.", "The dog runs 10 km.", "The dog runs 10\u00a0km."),
        ("Heute 12 neben 345 rennt.", "Today 12 345 runs.", "Today 12, 345 runs."),
        ("Im Mai rennen 3 Millionen.", "5月有300万。", "5月有300万。"),
    ],
)
def test_translate_repairs_numbers(line, output, expected):
    assert translate(line, lambda _: output) == expected


def test_translate_retries_instead_of_deleting_a_spelled_out_number():
    engine = FakeEngine(lambda _: "Twenty dogs." if engine.avoids_new_digits else "20 dogs.")
    assert DocumentTranslator(engine).translate(["Zwanzig Hunde."], "de", "en") == ["Twenty dogs."]


def test_translate_moves_tags_with_reordered_words():
    output = translate("Heute rennt <i>der Hund</i> schnell.", lambda _: "So dog the runs fast.")
    assert output == "So <i>dog the</i> runs fast."


def test_translate_adapts_sentence_spacing_to_the_target():
    assert translate("狗跑。猫睡。", lambda _: "It runs.", "zh", "en") == "It runs. It runs."
    assert translate("Der Hund rennt. Die Katze.", lambda _: "狗跑。", "de", "zh") == "狗跑。狗跑。"


def test_translate_without_sentence_split_passes_the_whole_line():
    assert translate("Der Hund. Die Katze.", lambda _: "One.", sentence_split=False) == "One."


def test_translate_removes_loops_from_single_words():
    assert translate("Hund", lambda _: "A dog dog dog.") == "A dog"


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("Der Hund rennt.", "The hound runs."),
        ("DER HUND RENNT.", "THE HOUND RUNS."),
        ("Die Katze schläft.", "This cat sleeps."),
        ("Der Garten schläft.", "The eGarden 2 sleeps."),
        ("Hund", "hound"),
        ("HUND!", "HOUND!"),
        ("Der Hund rennt www.example.org/Hund", "The hound runs www.example.org/Hund"),
    ],
)
def test_translate_forces_glossary_terms(line, expected):
    glossary = [("Hund", "hound"), ("Katze", "feline"), ("Katze", "cat"), ("garten", "eGarden 2")]
    assert translate(line, glossary=glossary) == expected


def test_translate_inserts_a_term_that_the_engine_dropped():
    output = translate(
        "Heute rennt Bello schnell.", lambda _: "Today runs fast.", glossary=[("Bello", "Rex")]
    )
    assert output == "Today runs Rex fast."


def test_translate_prefers_the_user_glossary_to_the_stored_one(tmp_path):
    write_glossary(tmp_path, "de", "en", [("hund", "cur"), ("katze", "kitty")])
    write_glossary(tmp_path, "en", "de", [("rennt", "wrong")])
    options = {"glossary": [("en", "de"), ("hound", "Hund")], "glossary_directory": tmp_path}
    assert translate("Der Hund rennt neben Katze.", **options) == "The hound runs near kitty."


def test_translate_n_best_ranks_alternatives_across_sentences():
    alternatives = {"Der Hund.": ["A b.", "Longer b."], "Die Katze.": ["C d.", "E d.", "C d."]}
    translator = DocumentTranslator(FakeEngine(alternatives.get))
    n_best, (empty,) = translator.translate_n_best(
        ["Der Hund. Die Katze.", ""], "de", "en", n_best=4
    )
    assert [entry.text for entry in n_best] == ["A b. C d.", "A b. E d.", "Longer b. C d."]
    assert (n_best[0].confidence, n_best[0].features) == (pytest.approx(0.5), (2.0,))
    assert (empty.text, empty.confidence, empty.features) == ("", 1.0, (0.0,))
    with pytest.raises(InputError, match="n_best must be an integer of at least 1, got 0"):
        translator.translate_n_best([""], "de", "en", n_best=0)


@pytest.mark.parametrize(
    "unit", ["a", "a.", "'a' B. ", "1,", "<a ", "a@", "😀 a ", "1 a ", "{", " ", "東 ", "<b>", "- "]
)
def test_translate_takes_linear_time(unit):
    translator = DocumentTranslator(FakeEngine(), glossary=[("a a b", "c")])

    def measure_seconds(length):
        start = time.process_time()
        translator.translate([unit * (length // len(unit)) + "x"], "de", "en")
        return time.process_time() - start

    assert measure_seconds(16_000) < 16 * measure_seconds(2000) + 0.05
