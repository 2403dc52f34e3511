"""Generated shapes, for the demo and the tests."""
