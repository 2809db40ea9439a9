"""Prepared datasets, vocabularies, tokenizers and batch samplers."""
