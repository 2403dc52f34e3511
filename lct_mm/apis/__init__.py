"""What the commands do, for them and for Python callers alike."""
