"""Works out what an image feature is from a few records, with no schema."""
