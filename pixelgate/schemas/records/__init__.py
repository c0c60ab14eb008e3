"""TFRecord files and the Examples in them, with no knowledge of schemas."""
