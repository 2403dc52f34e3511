"""mmengine depends on OpenCV's desktop build, which cannot load in slim container images."""


def check() -> None:
    """Import OpenCV. If it lacks a system library, raise an error that says how to fix that.

    The user's OpenCV installation is never replaced automatically.
    """
    try:
        import cv2  # noqa: F401
    except ImportError as error:
        if 'cannot open shared object file' not in str(error):
            raise
        raise ImportError(
            f'OpenCV lacks a system library ({error}). Install its headless build: '
            'pip install --force-reinstall --no-deps opencv-python-headless'
        ) from None
