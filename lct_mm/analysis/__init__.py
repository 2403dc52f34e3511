"""Explains a test's score: by class, by kind of error, by image, and how sure it is."""
