"""Beam and greedy search, and translators from raw text to raw text."""
