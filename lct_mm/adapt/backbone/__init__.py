"""Swapping the backbone of a config."""
