"""Phrase-based translation from monolingual text (Artetxe et al. 2018, 2019)."""
