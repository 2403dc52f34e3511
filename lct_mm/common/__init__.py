"""Small helpers that every other package may import: errors, files, devices and the console."""
