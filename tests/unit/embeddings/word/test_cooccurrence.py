import random
from collections import Counter

import numpy as np

from fairseq_umt.embeddings.word.cooccurrence import CooccurrenceStatistics
from fairseq_umt.text.words import TokenizedText


def test_cooccurrence_statistics_equals_definition_of_window_ppmi():
    generator = random.Random(0)
    words = ["house", "houses", "garden", "gardens", "a", "the", "of"]
    sentences = [generator.choices(words, k=generator.randint(1, 9)) for _ in range(40)]
    counts = Counter()
    for sentence in sentences:
        for i, j in np.ndindex(len(sentence), len(sentence)):
            if 1 <= abs(i - j) <= 6:
                counts[sentence[i][:5], sentence[j][:5]] += abs(i - j) ** -0.5
    statistics = CooccurrenceStatistics(TokenizedText(map(" ".join, sentences)))
    matrix = np.array([[counts[a, b] for b in statistics.stem_ids] for a in statistics.stem_ids])
    pmi = np.log(matrix * matrix.sum() / np.outer(matrix.sum(1), matrix.sum(0)))
    expected = (pmi.clip(min=0) * matrix / (matrix + 2)) ** 0.6
    np.testing.assert_allclose(statistics.stem_ppmi[:, :5].toarray(), expected, atol=1e-3)
