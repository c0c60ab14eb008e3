"""Makes a whole schema from a sample of records and a census of all."""
