"""Finds near-duplicates, wrong labels, outliers and images of low quality in a dataset."""
