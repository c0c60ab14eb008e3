"""Counts how right a model's answers are, in NumPy."""
