"""Plans the splits and writes the shards, whatever the source."""
