"""Writes configs that adapt an existing config to another backbone or to a user's dataset."""
