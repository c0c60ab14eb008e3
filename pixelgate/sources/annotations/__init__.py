"""Finds the masks and boxes that lie among a folder's images. One reader a format."""
