"""Opens the translator in a directory: a neural model, a phrase-based system, or both combined."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from fairseq_umt.generation.frontend import DocumentTranslator
from fairseq_umt.generation.neural import NeuralTranslator, build_translation
from fairseq_umt.generation.selection import SMT_DIRECTORY, select_phrase_based_system
from fairseq_umt.smt.translator import SMT_MANIFEST_FILE, PhraseBasedTranslator
from fairseq_umt.text.entities import find_missing_entities, find_names, find_numerals
from fairseq_umt.text.glossary import load_glossary
from fairseq_umt.text.hypotheses import Translation


def load_translator(
    path: Path | str,
    *,
    cpu: bool = False,
    precision: str = "auto",
    glossary: Path | str | Mapping[str, str] | None = None,
    sentence_split: bool = True,
) -> DocumentTranslator:
    """Returns the document front end over the best engine in `path`.

    `glossary` is a file of term pairs, or a mapping from source terms to target terms.
    """
    pairs = [] if glossary is None else load_glossary(glossary)  # fails before a model is loaded
    engine = load_engine(path, cpu=cpu, precision=precision)
    return DocumentTranslator(
        engine,
        is_pretokenized=engine.is_pretokenized if isinstance(engine, NeuralTranslator) else None,
        glossary=pairs,
        glossary_directory=Path(path),
        sentence_split=sentence_split,
    )


def load_engine(
    path: Path | str, *, cpu: bool = False, precision: str = "auto"
) -> NeuralTranslator | PhraseBasedTranslator:
    """Returns the best engine in `path`: a checkpoint, or a run, `smt` or model directory."""
    if directory := select_phrase_based_system(Path(path), cpu=cpu, precision=precision):
        return PhraseBasedTranslator.open(directory)
    if Path(path, SMT_DIRECTORY, SMT_MANIFEST_FILE).is_file():
        return HybridTranslator(path, cpu=cpu, precision=precision)
    return NeuralTranslator(path, cpu=cpu, precision=precision)


class HybridTranslator(NeuralTranslator):
    """A neural model that falls back to the phrase-based system where it loses names or numbers."""

    def __init__(self, path: Path | str, *, cpu: bool = False, precision: str = "auto") -> None:
        super().__init__(path, cpu=cpu, precision=precision)
        self._system = PhraseBasedTranslator.open(Path(path, SMT_DIRECTORY))

    def translate_n_best(
        self,
        lines: Sequence[str],
        source: str,
        target: str,
        beam: int | None,
        count: int,
        *,
        avoid_new_digits: bool = False,
    ) -> list[list[Translation]]:
        """See `Translator`. A fallback heads its list, with the neural model's scores for it."""
        results = super().translate_n_best(
            lines, source, target, beam, count, avoid_new_digits=avoid_new_digits
        )
        entities = [self._find_entities(line, source, target) for line in lines]

        def count_missing(index: int, output: str) -> int:
            return find_missing_entities(entities[index], output).total()

        indices = [
            index for index, (best, *_) in enumerate(results) if count_missing(index, best.text)
        ]
        if not indices:
            return results
        sources = [lines[index] for index in indices]
        fallbacks = self._system.translate(sources, source, target)
        scores = self.score_pairs(sources, fallbacks, source, target)
        token_ids = self._metadata.vocabulary.encode(fallbacks)
        for index, text, score, ids in zip(indices, fallbacks, scores, token_ids, strict=True):
            if count_missing(index, text) < count_missing(index, results[index][0].text):
                fallback = build_translation(text, score, len(ids) + 1)
                results[index] = [fallback, *results[index][: count - 1]]
        return results

    def _find_entities(self, line: str, source: str, target: str) -> Counter[str]:
        """Returns the names and numbers that the translation of `line` must contain."""
        names, word_lists = find_names(line), self._system.vocabularies
        if word_lists[source].capitalizes_nouns:
            names = Counter(filter(word_lists[target].has_form, names.elements()))
        return names + find_numerals(line)
