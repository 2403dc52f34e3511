"""Pretraining without labels, in two steps.

The *transplant* fits the layers of an LcT classifier, the *student*, to those of a trained
MobileNetV2, the *donor*, by regression. *Distillation* then trains the student on random crops of
photos, to match the outputs of three frozen teachers.
"""
