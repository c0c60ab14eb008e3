"""Builds the network that is to be trained."""
