"""Tests records against a schema."""
