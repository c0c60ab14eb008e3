"""Exports a model, and loads it again."""
