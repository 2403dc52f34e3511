"""Reads a data preprocessor's channel order, which each library stores under a different name."""

RGB_ATTRIBUTES = ('to_rgb', '_channel_conversion', 'channel_conversion')


def converts_to_rgb(preprocessor: object) -> bool:
    """Return whether a built data preprocessor swaps the channels from BGR to RGB."""
    return any(getattr(preprocessor, flag, False) for flag in RGB_ATTRIBUTES)
