"""What a source says of an image: a label, a mask, boxes, and the columns that are kept."""
