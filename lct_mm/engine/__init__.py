"""From a config and flags to a finished run."""
