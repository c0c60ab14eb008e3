"""Turns an image file or array into the payload that is stored."""
