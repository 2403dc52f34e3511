"""Writes a trained detector's weights as a shipped file, which describes the paper's model.

python benchmarks/ship_detector.py ssdlite_lct_tiny CHECKPOINT
"""

import sys
from pathlib import Path

import lct_mm
from lct_mm.checkpoints.metadata import dataset_meta
from lct_mm.configuration.portable_weights import save_weights
from lct_mm.inference.loading import open_model

if __name__ == '__main__':
    name, checkpoint = sys.argv[1:]
    trained = open_model([f'{name}_coco', checkpoint])
    classes = dataset_meta(trained.checkpoint)
    save_weights(trained.build(), trained.cfg, classes, Path(lct_mm.weights(name)))
