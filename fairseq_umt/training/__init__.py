"""Objectives, initialization and transfer, independent of fairseq."""
