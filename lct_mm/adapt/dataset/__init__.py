"""Fits a config to a user's dataset, for ``lct-mm new``."""
