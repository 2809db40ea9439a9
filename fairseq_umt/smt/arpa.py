"""Language models in the ARPA text format."""

import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from fairseq_umt.errors import InputError
from fairseq_umt.smt.language_model import MAX_ORDER, LanguageModel
from fairseq_umt.text.ngrams import UNKNOWN
from fairseq_umt.text.readers import read_lines

_LOG_OF_TEN = math.log(10)
_DEFAULT_UNKNOWN_LOG_PROBABILITY = -100.0  # KenLM's default
_FIELD = re.compile(r"[^ \t]+")  # other kinds of space may be part of a word


def write_arpa(model: LanguageModel, words: Sequence[str], path: Path) -> None:
    """Writes `model` to `path`. `words` has the string of each word id."""
    masks = [~np.isnan(values[:, 0]) for values in model.values]
    with open(path, "w", encoding="utf-8", newline="\n") as file:
        file.write("\\data\\\n")
        file.writelines(f"ngram {n}={mask.sum()}\n" for n, mask in enumerate(masks, 1))
        for n, (ngrams, values, mask) in enumerate(
            zip(model.ngrams, model.values, masks, strict=True), 1
        ):
            file.write(f"\n\\{n}-grams:\n")
            for ngram, (probability, backoff) in zip(
                ngrams[mask], (values[mask] / _LOG_OF_TEN).tolist(), strict=True
            ):
                suffix = f"\t{backoff:.7g}" if backoff and n < len(masks) else ""
                file.write(
                    f"{probability:.7g}\t{' '.join(words[word] for word in ngram)}{suffix}\n"
                )
        file.write("\n\\end\\\n")


def read_arpa(path: Path, word_ids: Mapping[str, int]) -> LanguageModel:
    """Reads a model, without the n-grams that have a word outside `word_ids`."""
    orders: list[dict[tuple[int, ...], tuple[float, float]]] = []
    for line_number, line in enumerate(read_lines(path), 1):
        fields = _FIELD.findall(line)
        if fields == ["\\end\\"] and orders:
            return _build_model(orders)
        if fields == [f"\\{len(orders) + 1}-grams:"]:
            orders.append({})
            if len(orders) > MAX_ORDER:
                raise InputError(
                    f"{path}: the order must be at most {MAX_ORDER}, not {len(orders)}"
                )
        elif fields and orders:
            n = len(orders)
            try:
                probability, backoff = map(float, [fields[0], *(fields[n + 1 :] or ["0"])])
                if len(fields) <= n or not (probability <= 0 and math.isfinite(backoff)):
                    raise ValueError
            except ValueError:
                raise InputError(
                    f"{path}: line {line_number} is not a log-probability, "
                    f"{n} words and a back-off weight"
                ) from None
            if all(word in word_ids for word in fields[1 : n + 1]):
                ngram = tuple(word_ids[word] for word in fields[1 : n + 1])
                orders[-1][ngram] = max(probability, _DEFAULT_UNKNOWN_LOG_PROBABILITY), backoff
    raise InputError(
        f"{path}: is truncated or is not an ARPA file; it has no \\1-grams: or no \\end\\"
    )


def _build_model(orders: list[dict[tuple[int, ...], tuple[float, float]]]) -> LanguageModel:
    """Adds pruned prefixes and suffixes, through which a lookup reaches an n-gram."""
    orders[0].setdefault((UNKNOWN,), (_DEFAULT_UNKNOWN_LOG_PROBABILITY, 0))
    for n in reversed(range(1, len(orders))):
        for ngram in orders[n]:
            for part in (ngram[1:], ngram[:-1]):
                orders[n - 1].setdefault(part, (math.nan, 0))
    return LanguageModel(
        [np.array([*entries], np.int32).reshape(-1, n) for n, entries in enumerate(orders, 1)],
        [
            np.array([*entries.values()], np.float32).reshape(-1, 2) * _LOG_OF_TEN
            for entries in orders
        ],
    )
