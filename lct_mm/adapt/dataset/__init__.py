"""Fitting a config to a user's dataset."""
