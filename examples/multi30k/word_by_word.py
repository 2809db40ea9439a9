"""The baseline: each word of stdin becomes its likeliest translation in two mapped .vec files."""

import sys
from pathlib import Path

from fairseq_umt.embeddings.word.files import read_spaces
from fairseq_umt.embeddings.word.lexicon import induce_lexicons
from fairseq_umt.text.word_splitting import LETTER, split_at_spaces
from fairseq_umt.text.words import normalize_form

lexicon, _ = induce_lexicons(*read_spaces(*map(Path, sys.argv[1:3]), 50_000))
best = {
    word: max(candidates, key=candidates.get)
    for word, candidates in lexicon.items()
    if LETTER.search(word)
}
for line in sys.stdin:
    forms = split_at_spaces(line.strip())
    print(
        "".join(
            f" {best[normalize_form(form)]}" if normalize_form(form) in best else form
            for form in forms
        ).strip()
    )
