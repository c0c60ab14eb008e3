"""Reads records by a schema: in TensorFlow, in NumPy, or as printed code."""
