"""Reading, writing, describing and finding checkpoints."""
