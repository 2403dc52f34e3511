"""The hooks that training runs use."""
