"""A run folder over time: its runs, its rollbacks, and what is pruned. It needs no TensorFlow."""
