"""The parts that the backbones are made of."""
