"""Internal ground floor: errors, files, progress and parallel work. Knows nothing of images."""
