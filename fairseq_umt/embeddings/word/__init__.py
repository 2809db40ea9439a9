"""Cross-lingual word vectors, and word-by-word translation with them."""
