"""The corrections file: which images to drop, and which to give another label."""
