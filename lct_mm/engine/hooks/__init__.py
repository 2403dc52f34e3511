"""The hooks that every training run gets."""
