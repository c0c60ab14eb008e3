"""The steps from the text of a table to labels."""
