"""Scores an exported model."""
