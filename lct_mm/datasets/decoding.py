"""Decodes an image file to the pixels that an image viewer would show."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, TiffImagePlugin

from ..common.errors import InputError

with suppress(ImportError):
    import pillow_heif

    pillow_heif.register_heif_opener()

MAX_PIXELS = 80_000_000
#: What Pillow raises for a file that is cut short, is no image, or is implausibly large.
IMAGE_ERRORS = (OSError, SyntaxError, ValueError, EOFError, Image.DecompressionBombError)

#: Formats that Pillow knows, but that are not pictures or need another program to be drawn.
NOT_PICTURES = ('BUFR', 'EPS', 'GRIB', 'HDF5', 'IPTC', 'MPEG', 'WMF')
#: What to install for the formats that Pillow may lack.
PLUGINS = {'.heic': 'pillow-heif', '.heif': 'pillow-heif', '.avif': '"pillow>=11.3"'}
_PILLOW_SUFFIXES = Image.registered_extensions()
READABLE_SUFFIXES = frozenset(
    [*PLUGINS, '.mpo']
    + [
        suffix
        for suffix, name in _PILLOW_SUFFIXES.items()
        if name in Image.OPEN and name not in NOT_PICTURES
    ]
)

#: For each EXIF orientation, the transpose that makes the stored pixels upright.
UPRIGHT_TRANSPOSES = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
#: The EXIF orientations that swap height and width.
QUARTER_TURNS = (5, 6, 7, 8)
#: The usual bit depths of sensors. A 16-bit file does not say which of them it holds.
BIT_DEPTHS = (8, 10, 12, 14, 16)
#: The position of the bit depth in a PNG's header.
PNG_DEPTH_OFFSET = 24
#: The key under which `open_image` keeps the open file in an image's ``info``. Pillow drops its own
#: reference after decoding.
FILE_KEY = 'lct_mm.file'
#: A fourth band that a TIFF does not describe counts as transparency if at least this fraction of
#: it is fully opaque or fully clear. OpenCV writes such files.
MIN_PURE_ALPHA = 0.75

#: A transparent drawing that is brighter than this on average would vanish on a white background.
NEARLY_WHITE = 240


@contextmanager
def open_image(path: str | Path, content: bytes | None = None) -> Iterator[Image.Image]:
    """Open an image file, or the bytes in ``content``, as a PIL image in a ``with`` block.

    A missing, damaged or oversized file raises an ``InputError`` that names ``path``, even if the
    fault only appears when the block decodes the image.
    """
    too_large = f'{path} has more than {MAX_PIXELS // 10**6} megapixels. Shrink or tile it.'
    try:
        # Pillow gets a file object: given a name, it maps the file and garbles a rotated TIFF.
        with (
            Path(path).open('rb') if content is None else io.BytesIO(content) as file,
            Image.open(file) as image,
        ):
            if image.width * image.height > MAX_PIXELS:
                raise InputError(too_large)
            image.info[FILE_KEY] = file
            yield image
    except InputError:
        raise
    except Image.DecompressionBombError as error:
        raise InputError(too_large) from error
    except IMAGE_ERRORS as error:
        suffix = Path(path).suffix.lower()
        if reason := getattr(error, 'strerror', None):
            raise InputError(f'{path} cannot be opened: {reason}.') from error
        if suffix in PLUGINS and suffix not in _PILLOW_SUFFIXES:
            raise InputError(f'{path} needs a decoder: pip install {PLUGINS[suffix]}.') from error
        kind = 'an image of up to four bands' if suffix.startswith('.tif') else 'an image'
        raise InputError(
            f'{path} is empty, truncated or not {kind}. Replace or remove it.'
        ) from error


def orientation(image: Image.Image) -> int | None:
    """Return the EXIF orientation that is still to be applied. Pillow rotates a TIFF itself."""
    if image.format == 'TIFF' or not image.getexif():
        return None
    # `getexif` also takes an orientation from XMP, which OpenCV and labelling tools ignore.
    exif = Image.Exif()
    exif.load(image.info.get('exif') or b'')
    return exif.get(ExifTags.Base.Orientation)


def frames(image: Image.Image) -> list[tuple[int, int]]:
    """Return the upright (height, width), followed by the stored one if EXIF turns it by 90°."""
    stored = image.height, image.width
    return [stored[::-1], stored] if orientation(image) in QUARTER_TURNS else [stored]


def render(
    image: Image.Image,
    upright: bool = True,
    size: tuple[int, int] | None = None,
    pixel_range: Sequence[float] | None = None,
) -> Image.Image:
    """Return an opened image in 8-bit grey or RGB, without transparency or an extra band.

    Args:
        image: An image from :func:`open_image`, or any other PIL image.
        upright: Apply the EXIF orientation.
        size: The height and width to resize to.
        pixel_range: For an image of more than 8 bits, the values that become black and white.
            By default these are 0 and the top of the smallest bit depth that holds the image.
    """
    turn = orientation(image) if upright else None
    # Pillow takes (width, height), and the image is resized before it is turned.
    stored_size = size and (size if turn in QUARTER_TURNS else size[::-1])
    # A JPEG can be decoded at a half, a quarter or an eighth of its size.
    draft = stored_size and image.draft(None, (3 * stored_size[0], 3 * stored_size[1]))
    if is_high_bit_depth(image):
        pixels = to_8_bits(high_bit_depth_pixels(image), pixel_range)
        image = Image.fromarray(255 - pixels if _white_is_zero(image) else pixels)
    elif has_extra_band(image):
        image = image.convert('RGB')
    if image.has_transparency_data:
        image = _remove_transparency(image.convert('RGBA'))
    elif image.mode not in ('L', 'RGB'):
        image = image.convert('RGB')
    if stored_size:
        image = image.resize(stored_size, Image.Resampling.BILINEAR, draft[1] if draft else None)
    return image.transpose(UPRIGHT_TRANSPOSES[turn]) if turn in UPRIGHT_TRANSPOSES else image


def all_bands(image: Image.Image) -> np.ndarray:
    """Return all bands of an image from :func:`open_image`, unscaled and in OpenCV's order."""
    pixels = cv2.imdecode(np.frombuffer(_file_bytes(image), np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise ValueError('OpenCV cannot decode it')
    return pixels


def has_extra_band(image: Image.Image) -> bool:
    """Return True if an image has a fourth band that is not transparency, such as infrared."""
    if not isinstance(image, TiffImagePlugin.TiffImageFile) or image.mode == 'CMYK':
        return False
    if image.tag_v2.get(TiffImagePlugin.SAMPLESPERPIXEL, 1) <= 3:
        return False
    if described := tuple(image.tag_v2.get(TiffImagePlugin.EXTRASAMPLES, ())):
        return described not in ((1,), (2,))  # These are premultiplied and straight alpha.
    band = np.asarray(image.getchannel(3))
    return np.isin(band, (0, 255)).mean() < MIN_PURE_ALPHA


def _white_is_zero(image: Image.Image) -> bool:
    """Return True for a TIFF that stores white as 0."""
    tags = getattr(image, 'tag_v2', {})
    return tags.get(TiffImagePlugin.PHOTOMETRIC_INTERPRETATION) == 0


def is_high_bit_depth(image: Image.Image) -> bool:
    """Return True if an image has more than 8 bits a band."""
    if image.mode.startswith(('I', 'F')):
        return True
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        return max(image.tag_v2.get(TiffImagePlugin.BITSPERSAMPLE, (8,))) > 8
    return (
        image.format == 'PNG'
        and FILE_KEY in image.info
        and _file_bytes(image, PNG_DEPTH_OFFSET + 1)[-1] > 8
    )


def _file_bytes(image: Image.Image, length: int = -1) -> bytes:
    """Return the first ``length`` bytes of an opened image's file, or by default all of them."""
    file = image.info[FILE_KEY]
    file.seek(0)  # This is safe, because Pillow seeks to its own position when it decodes.
    return file.read(length)


def high_bit_depth_pixels(image: Image.Image) -> np.ndarray:
    """Return the stored values of an image of more than 8 bits, as grey, RGB or RGBA."""
    if len(image.getbands()) == 1:
        return np.asarray(image)
    pixels = all_bands(image)  # Pillow would keep only the high byte of each colour.
    bands = 3 if has_extra_band(image) else pixels.shape[2]
    return pixels[..., [2, 1, 0, 3][:bands]]


def to_8_bits(pixels: np.ndarray, pixel_range: Sequence[float] | None = None) -> np.ndarray:
    """Return pixels of more than 8 bits as uint8. :func:`render` describes ``pixel_range``."""
    if pixels.ndim == 3 and pixels.shape[2] == 4:
        return np.dstack([to_8_bits(pixels[..., :3], pixel_range), to_8_bits(pixels[..., 3])])
    values = np.nan_to_num(pixels.astype(np.float32), copy=False, posinf=0, neginf=0)
    black, white = pixel_range or _bit_depth_range(values, pixels.dtype.kind == 'f')
    values -= black
    values *= 255 / (white - black or 1)
    return np.rint(values.clip(0, 255, out=values), out=values).astype(np.uint8)


def _bit_depth_range(values: np.ndarray, is_float: bool) -> tuple[float, float]:
    """Return the values that become black and white for an image without a given range.

    That is 0 and the top of the smallest bit depth that holds the values, or 0 and 1 for floats up
    to 1. With negative values, it is the image's own range.
    """
    lowest, highest = float(values.min()), float(values.max())
    if lowest < 0:
        return lowest, highest
    if is_float and highest <= 1:
        return 0, 1
    return 0, next((2**bits - 1 for bits in BIT_DEPTHS if highest < 2**bits), highest)


def _remove_transparency(image: Image.Image) -> Image.Image:
    """Return an RGBA image as RGB on white, or on black if the drawing itself is nearly white.

    An alpha band that is entirely opaque or entirely clear is dropped.
    """
    alpha = image.getchannel('A')
    if alpha.getextrema() in ((255, 255), (0, 0)):
        return image.convert('RGB')
    brightness = np.average(np.arange(256), weights=image.convert('L').histogram(alpha))
    background = Image.new('RGB', image.size, 'black' if brightness > NEARLY_WHITE else 'white')
    background.paste(image, mask=alpha)
    return background
