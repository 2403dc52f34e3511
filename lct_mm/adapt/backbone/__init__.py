"""Swaps the backbone of a config, for ``lct-mm adapt`` and ``--backbone``."""
