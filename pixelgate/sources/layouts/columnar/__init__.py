"""What arrays and Parquet share: rows that hold an image, beside columns that describe it."""
