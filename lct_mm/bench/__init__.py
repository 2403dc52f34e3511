"""Compares models side by side: their size, speed and accuracy."""
