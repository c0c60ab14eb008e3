"""A converted dataset on disk: its manifest and its shards."""
