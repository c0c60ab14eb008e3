"""Shapes, value ranges, and what plain arrays reveal of themselves."""
