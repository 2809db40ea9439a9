"""The checkpoint format, and converters for external formats."""
