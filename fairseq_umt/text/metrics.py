"""sacreBLEU's BLEU and chrF, as additive statistics and a score computed from their sum."""

import re
import string
from collections import Counter
from collections.abc import Sequence
from functools import cache

import numpy as np
import regex
from sacrebleu.metrics.bleu import BLEU
from sacrebleu.metrics.chrf import CHRF
from sacrebleu.metrics.helpers import extract_all_char_ngrams, extract_word_ngrams

from fairseq_umt.errors import InputError

BLEU_STATISTIC_COUNT = 10
CHRF_STATISTIC_COUNT = 3 * CHRF.CHAR_ORDER
CHRF_PLUS_WORD_ORDER = 2  # of chrF++

_LANGUAGE_CODES = {
    "zh": "zh zho chi cmn yue lzh",
    "ja-mecab": "ja jpn",
    "ko-mecab": "ko kor",
    "char": "th tha lo lao km khm my mya bur bo bod dz dzo",
}
_TOKENIZER_WITHOUT_MECAB = {"ja-mecab": "char", "ko-mecab": "13a"}
_MIN_KANA_FRACTION = 0.1  # of the Han and kana characters in Japanese text
# A word, or one character of a script without spaces. The group's name is its script.
SCRIPT_UNIT = regex.compile(
    r"(?P<han>\p{Han})|(?P<kana>[\p{Hiragana}\p{Katakana}])|(?P<hangul>\p{Hangul}+)"
    r"|(?P<unspaced>[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}])"
    r"|(?P<spaced>(?:(?![\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}])[\p{L}\p{M}])+)"
)


def select_bleu_tokenizer(language: str, references: Sequence[str]) -> str:
    """Returns the name of the sacreBLEU tokenizer that papers use for `language`.

    The code may have a suffix, as in `zh-TW` or `zho_Hans`. For a code with no tokenizer of its
    own, the majority script of `references` decides.
    """
    code = re.split("[-_]", language.lower())[0]
    name = next((name for name, codes in _LANGUAGE_CODES.items() if code in codes.split()), None)
    name = name or _select_tokenizer_by_script(references)
    try:
        create_bleu(name)
    except InputError:
        return _TOKENIZER_WITHOUT_MECAB[name]
    return name


def _select_tokenizer_by_script(lines: Sequence[str]) -> str:
    scripts = Counter(match.lastgroup for line in lines for match in SCRIPT_UNIT.finditer(line))
    ideographic_count = scripts["han"] + scripts["kana"]
    is_japanese = scripts["kana"] > _MIN_KANA_FRACTION * ideographic_count
    counts = {
        "13a": scripts["spaced"],
        "ja-mecab" if is_japanese else "zh": ideographic_count,
        "ko-mecab": scripts["hangul"],
        "char": scripts["unspaced"],
    }
    return max(counts, key=counts.__getitem__)


@cache
def create_bleu(tokenizer: str, lowercase: bool = False) -> BLEU:
    """Returns sacreBLEU's metric. Raises `InputError` if `tokenizer` is unknown or unavailable."""
    if tokenizer not in BLEU.TOKENIZERS:
        raise InputError(
            f"the BLEU tokenizer must be one of {', '.join(BLEU.TOKENIZERS)}, got '{tokenizer}'"
        )
    try:
        return BLEU(lowercase=lowercase, tokenize=tokenizer, force=True)
    except (RuntimeError, ImportError, OSError) as error:
        cause = " ".join(str(error).split())
        raise InputError(f"the BLEU tokenizer '{tokenizer}' is unavailable: {cause}") from None


def compute_bleu_statistics(
    hypotheses: Sequence[str],
    references: Sequence[str],
    tokenizer: str = "13a",
    lowercase: bool = False,
) -> list[int]:
    """Returns the matches and totals of each n-gram order, then both lengths in tokens."""
    score = create_bleu(tokenizer, lowercase).corpus_score(hypotheses, [references])
    return [*score.counts, *score.totals, score.sys_len, score.ref_len]


def compute_bleu(statistics: Sequence[float]) -> float:
    """Returns BLEU, from 0 to 100, for a sum of `compute_bleu_statistics`."""
    counts = [int(count) for count in statistics]
    return BLEU.compute_bleu(
        counts[:4], counts[4:8], counts[8], counts[9], smooth_method="exp"
    ).score


def compute_chrf_statistics(
    hypotheses: Sequence[str],
    references: Sequence[str],
    word_order: int = 0,
    lowercase: bool = False,
) -> list[int]:
    """Returns the hypothesis, reference and match counts of each character order, then word order.

    sacreBLEU's public interface gives only the final chrF, which cannot be summed or resampled.
    """
    totals = np.zeros((CHRF.CHAR_ORDER + word_order, 3), np.int64)
    for pair in zip(hypotheses, references, strict=True):
        ngrams = (_count_ngrams(line.lower() if lowercase else line, word_order) for line in pair)
        totals += [
            (actual.total() if expected else 0, expected.total(), (actual & expected).total())
            for actual, expected in zip(*ngrams, strict=True)
        ]
    return totals.flatten().tolist()


def _count_ngrams(line: str, word_order: int) -> list[Counter[str]]:
    words: list[str] = []
    for word in line.split() if word_order else ():
        # chrF++ splits off one punctuation mark: the last character, or else the first.
        if word[-1] in string.punctuation:
            words += filter(None, (word[:-1], word[-1]))
        else:
            words += (word[0], word[1:]) if word[0] in string.punctuation else (word,)
    word_ngrams = [extract_word_ngrams(words, order + 1) for order in range(word_order)]
    return extract_all_char_ngrams(line, CHRF.CHAR_ORDER) + word_ngrams


def compute_chrf(statistics: Sequence[float]) -> float:
    """Returns chrF or chrF++, from 0 to 100, for a sum of `compute_chrf_statistics`."""
    counts = np.reshape(statistics, (-1, 3))
    counts = counts[counts[:, :2].all(1)]  # the orders that both sides have
    if not counts[:, 2].any():
        return 0.0
    precision, recall = (counts[:, 2:] / counts[:, :2]).mean(0).tolist()
    return 100 * (1 + CHRF.BETA**2) * precision * recall / (CHRF.BETA**2 * precision + recall)
