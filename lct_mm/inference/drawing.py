"""Draws boxes, masks and captions, scaled to the size of the picture."""

import colorsys
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ..common.fonts import DEFAULT_FONT, find_font

Colour = tuple[int, int, int]

#: A picture whose longer side is shorter than this is enlarged, to have room for text.
MIN_SIDE = 256
#: The height of text, as a fraction of the picture's longer side.
TEXT_FRACTION = 1 / 50
#: The smallest height of text, in pixels.
MIN_TEXT_SIZE = 11
#: The captions of boxes shrink until together they cover at most this fraction of the picture.
MAX_CAPTION_COVER = 0.1
#: The approximate area of one caption, in units of the text height squared.
CAPTION_AREA = 8
MASK_OPACITY = 0.5
#: Hues that lie this fraction of the colour wheel apart stay distinct, however many there are.
GOLDEN_RATIO = 0.618034


def make_palette(count: int, given: object = None) -> list[Colour]:
    """Return ``count`` RGB colours: the ``given`` ones if there are enough, else distinct hues."""
    if isinstance(given, list | tuple) and len(given) >= count:
        return [(int(red), int(green), int(blue)) for red, green, blue in given[:count]]
    shades = (colorsys.hsv_to_rgb(i * GOLDEN_RATIO % 1, 0.8, 1 - i % 3 / 8) for i in range(count))
    return [(round(255 * r), round(255 * g), round(255 * b)) for r, g, b in shades]


def drawn_name(label: int, classes: Sequence[str]) -> str:
    """Return a class's name on one line, or ``#label`` if no installed font can show it."""
    return ' '.join(classes[label].split()) if find_font(classes[label]) else f'#{label}'


class Canvas:
    """A picture to draw on, which takes coordinates in the original image's pixels.

    Args:
        image: The (height, width, 3) RGB image. A small one is enlarged to ``MIN_SIDE``.
        max_side: The limit of the picture's longer side, if any.
    """

    def __init__(self, image: np.ndarray, max_side: int | None = None) -> None:
        self.picture = Image.fromarray(image)
        side = max(self.picture.size)
        self.scale = min(max(side, MIN_SIDE), max_side or np.inf) / side
        if self.scale != 1:
            width, height = (max(1, round(length * self.scale)) for length in self.picture.size)
            self.picture = self.picture.resize((width, height), Image.Resampling.BILINEAR)
        self.text_size = max(MIN_TEXT_SIZE, round(side * self.scale * TEXT_FRACTION))
        self._draw = ImageDraw.Draw(self.picture)

    def fit_text_size(self, caption_count: int) -> None:
        """Shrink the text, if needed, so that this many captions do not hide the picture."""
        free_area = MAX_CAPTION_COVER * self.picture.width * self.picture.height
        fitting_size = (free_area / CAPTION_AREA / caption_count) ** 0.5
        self.text_size = max(MIN_TEXT_SIZE, min(self.text_size, round(fitting_size)))

    def box(self, box: Sequence[float], colour: Colour) -> None:
        """Draw the outline of a (left, top, right, bottom) box."""
        left, right = sorted(x * self.scale for x in box[0::2])
        top, bottom = sorted(y * self.scale for y in box[1::2])
        width = max(2, self.text_size // 7)
        self._draw.rectangle((left, top, right, bottom), outline=colour, width=width)

    def tag(self, text: str, box: Sequence[float], colour: Colour) -> None:
        """Write a caption just above a box's top left corner, keeping it inside the picture."""
        text_mask = _render_text(text, self.text_size)
        left = min(box[0] * self.scale, self.picture.width - text_mask.width)
        top = box[1] * self.scale - text_mask.height
        self._paste_text(text_mask, max(0, round(left)), max(0, round(top)), colour)

    def legend(self, lines: Sequence[tuple[str, Colour]]) -> None:
        """Write (text, background colour) lines downwards from the picture's top left corner."""
        top = 0
        for text, colour in lines:
            text_mask = _render_text(text, self.text_size)
            self._paste_text(text_mask, 0, top, colour)
            top += text_mask.height

    def tint(self, labels: np.ndarray, palette: Sequence[Colour]) -> None:
        """Blend each pixel with its label's colour, given a (height, width) map of labels.

        Pixels whose label lies beyond the end of the palette are left as they are.
        """
        resized = Image.fromarray(labels.astype(np.int32, copy=False)).resize(
            self.picture.size, Image.Resampling.NEAREST
        )
        colours = [(*colour, round(255 * MASK_OPACITY)) for colour in palette] + [(0, 0, 0, 0)]
        layer = Image.fromarray(
            np.array(colours, np.uint8).take(np.asarray(resized), axis=0, mode='clip')
        )
        self.picture.paste(layer, mask=layer)

    def _paste_text(self, text_mask: Image.Image, left: int, top: int, colour: Colour) -> None:
        """Paste rendered text on a ``colour`` background, in black or white for contrast."""
        area = (left, top, left + text_mask.width, top + text_mask.height)
        self.picture.paste(colour, area)
        is_light = np.dot(colour, (0.299, 0.587, 0.114)) > 130
        self.picture.paste('black' if is_light else 'white', area, text_mask)


def side_by_side(left: Image.Image, right: Image.Image) -> Image.Image:
    """Return two pictures of equal height joined into one."""
    both = Image.new('RGB', (left.width + right.width, left.height))
    both.paste(left, (0, 0))
    both.paste(right, (left.width, 0))
    return both


@lru_cache(2048)
def _render_text(text: str, size: int) -> Image.Image:
    """Return text of height ``size`` as a grey mask with a margin.

    The result is cached, because rendering text takes longer than all other drawing.
    """
    font = ImageFont.truetype(find_font(text) or DEFAULT_FONT, size)
    margin = size // 5
    text_mask = Image.new('L', (round(font.getlength(text)) + 2 * margin, size + 2 * margin))
    ImageDraw.Draw(text_mask).text((margin, text_mask.height / 2), text, 255, font, anchor='lm')
    return text_mask
