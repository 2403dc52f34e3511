"""Reads a user's own dataset as its labelling tool exported it, without changing any file.

The data flows one way, through steps that each take and return immutable records:

    files -> detect.py -> check.py -> splits.py -> classes.py -> manifest -> dataset.py

``manifest.py`` runs the steps, and ``task_rules.py`` holds what differs between the tasks.
``lct-mm new`` saves the files that ``detect.py`` chose in the split record, and a later run reads
only those. If the data can be read in two plausible ways, a step raises an error that names the
flag that decides.
"""
