"""A user's own dataset, read as its labelling tool left it and never changed.

The data flows one way, through steps that each take and return immutable records:

    files -> detect.py -> check.py -> splits.py -> classes.py -> manifest -> dataset.py

``manifest.py`` runs the steps. ``new`` records what ``detect.py`` chose in the split record, and a
later run reads only what is recorded there. Where two readings are plausible, a step stops with a
question that names the flag.
"""
