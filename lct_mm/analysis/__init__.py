"""Explains a test's score by class, by kind of error and by image, with confidence intervals."""
