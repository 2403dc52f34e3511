"""Learning from a large, frozen model: ``train --unlabelled``, and what ``pretrain`` shares of it.

When a config with the setting ``teaching`` starts to train, ``dataset.py`` gathers the photos,
and gets their features from ``teacher.py`` and their class probabilities from ``probe.py``.
``hook.py`` then adds the feature loss to the model's own loss.
"""
