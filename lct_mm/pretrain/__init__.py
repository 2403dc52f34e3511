"""Pretraining without labels: a transplant from MobileNetV2, then distillation."""
