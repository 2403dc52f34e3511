"""Size, speed and accuracy, side by side."""
