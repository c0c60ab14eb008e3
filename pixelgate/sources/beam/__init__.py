"""`WriteDataset`: conversion inside a Beam pipeline of the user's own."""
