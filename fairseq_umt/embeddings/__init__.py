"""Sentence vectors, word vectors and nearest-neighbor retrieval."""
