"""One module for each contender, so that a process imports only what its own user would."""
