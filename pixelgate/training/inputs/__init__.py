"""The two input functions, and what they share."""
