"""Writes configs: for another backbone, and for a user's data."""
