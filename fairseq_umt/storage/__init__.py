"""Atomic writes, locks, shards, and child processes with temporary directories."""
