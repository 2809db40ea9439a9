"""What the document front end requires of a translation engine."""

from collections.abc import Collection, Sequence
from typing import Protocol

from fairseq_umt.text.hypotheses import AlignmentQuery, TextRange, Translation


class Translator(Protocol):
    """An engine that translates single sentences in ordinary case."""

    @property
    def feature_count(self) -> int:
        """The length of `Translation.features`."""

    @property
    def is_phrase_based(self) -> bool:
        """Whether the engine copies unknown words, but splits `3.5` into separate words."""

    def check_direction(self, source: str, target: str) -> object:
        """Raises `InputError` unless the engine translates `source` into `target`."""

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
        """Returns 1 to `count` translations of each line, best first.

        A `beam` of None selects the engine's default. With `avoid_new_digits`, the search avoids
        digits that the line lacks, and so spells such numbers out.
        """

    def align_ranges(
        self, queries: Sequence[AlignmentQuery], source: str, target: str
    ) -> list[TextRange | None]:
        """Returns the range that answers each query, or None if no words translate its range."""

    def compute_word_costs(self, words: Sequence[str], language: str) -> list[float]:
        """Returns a cost for each word: in [1, 2) for a vocabulary entry, and otherwise higher.

        Frequent words cost less. The cost is infinite if the engine can neither read nor copy one.
        """

    def score_words(self, lines: Sequence[str], language: str) -> list[list[float]] | None:
        """Returns the log-probability of each `WORD_UNIT` of each line, given the words before it.

        Returns None if the engine has no case-sensitive language model of `language`.
        """

    def get_scripts(self, language: str) -> Collection[str]:
        """Returns the ISO 15924 codes of the scripts that the engine reads in `language`."""
