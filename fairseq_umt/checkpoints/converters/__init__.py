"""Importers and exporters, one module for each external model format."""
