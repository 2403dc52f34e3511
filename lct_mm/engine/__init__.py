"""The Runner that trains and tests a config, with its hooks, checks and speed-ups."""
