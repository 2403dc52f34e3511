"""Training several models under one recipe, and ranking them."""
