"""Bitext mining by margin scores (Artetxe and Schwenk 2019)."""
