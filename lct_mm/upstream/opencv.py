"""mmengine depends on OpenCV's desktop build, which cannot load on slim images."""


def check() -> None:
    """Name the remedy. Replacing the user's OpenCV is not ours to do."""
    try:
        import cv2  # noqa: F401
    except ImportError as error:
        if 'cannot open shared object file' not in str(error):
            raise
        raise ImportError(
            f'OpenCV lacks a system library ({error}). Install its headless build: '
            'pip install --force-reinstall --no-deps opencv-python-headless'
        ) from None
