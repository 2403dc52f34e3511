"""Each library's data preprocessor keeps its channel order under another name."""

FLAGS = ('to_rgb', '_channel_conversion', 'channel_conversion')


def converts_to_rgb(preprocessor: object) -> bool:
    return any(getattr(preprocessor, flag, False) for flag in FLAGS)
