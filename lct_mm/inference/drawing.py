"""Draws boxes, masks and captions, at a size that follows the picture's."""

import colorsys
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ..common.fonts import DEFAULT_FONT, find_font

Colour = tuple[int, int, int]

#: A smaller picture is enlarged, to have room for text.
MIN_SIDE = 256
#: The text's height as a fraction of the picture's longer side, and in pixels at least.
TEXT_FRACTION, MIN_TEXT = 1 / 50, 11
#: Tags shrink until they cover this much of the picture. One is about this many letters square.
TAG_COVER, TAG_AREA = 0.1, 8
MASK_OPACITY = 0.5
GOLDEN_RATIO = 0.618034


def make_palette(count: int, given: object = None) -> list[Colour]:
    """The ``given`` colours if there is one for each class, or else well separated hues."""
    if isinstance(given, list | tuple) and len(given) >= count:
        return [(int(red), int(green), int(blue)) for red, green, blue in given[:count]]
    shades = (colorsys.hsv_to_rgb(i * GOLDEN_RATIO % 1, 0.8, 1 - i % 3 / 8) for i in range(count))
    return [(round(255 * r), round(255 * g), round(255 * b)) for r, g, b in shades]


def drawn_name(label: int, classes: Sequence[str]) -> str:
    """A class's name, or its number if no font can show the name."""
    return ' '.join(classes[label].split()) if find_font(classes[label]) else f'#{label}'


class Canvas:
    """Takes coordinates in the pixels of the RGB ``image``, whatever the picture's own size."""

    def __init__(self, image: np.ndarray, max_side: int | None = None) -> None:
        self.picture = Image.fromarray(image)
        side = max(self.picture.size)
        self.scale = min(max(side, MIN_SIDE), max_side or np.inf) / side
        if self.scale != 1:
            width, height = (max(1, round(each * self.scale)) for each in self.picture.size)
            self.picture = self.picture.resize((width, height), Image.Resampling.BILINEAR)
        self.text_size = max(MIN_TEXT, round(side * self.scale * TEXT_FRACTION))
        self._draw = ImageDraw.Draw(self.picture)

    def make_room(self, tags: int) -> None:
        fitting = (TAG_COVER * self.picture.width * self.picture.height / TAG_AREA / tags) ** 0.5
        self.text_size = max(MIN_TEXT, min(self.text_size, round(fitting)))

    def box(self, box: Sequence[float], colour: Colour) -> None:
        left, right = sorted(each * self.scale for each in box[0::2])
        top, bottom = sorted(each * self.scale for each in box[1::2])
        width = max(2, self.text_size // 7)
        self._draw.rectangle((left, top, right, bottom), outline=colour, width=width)

    def tag(self, text: str, box: Sequence[float], colour: Colour) -> None:
        """Write on a box's upper edge."""
        letters = _render(text, self.text_size)
        left = min(box[0] * self.scale, self.picture.width - letters.width)
        top = box[1] * self.scale - letters.height
        self._stamp(letters, max(0, round(left)), max(0, round(top)), colour)

    def legend(self, lines: Sequence[tuple[str, Colour]]) -> None:
        top = 0
        for text, colour in lines:
            letters = _render(text, self.text_size)
            self._stamp(letters, 0, top, colour)
            top += letters.height

    def tint(self, labels: np.ndarray, palette: Sequence[Colour]) -> None:
        """Colour each pixel by its label. Labels outside the palette are left as they are."""
        resized = Image.fromarray(labels.astype(np.int32, copy=False)).resize(
            self.picture.size, Image.Resampling.NEAREST
        )
        colours = [(*colour, round(255 * MASK_OPACITY)) for colour in palette] + [(0, 0, 0, 0)]
        layer = Image.fromarray(
            np.array(colours, np.uint8).take(np.asarray(resized), axis=0, mode='clip')
        )
        self.picture.paste(layer, mask=layer)

    def _stamp(self, letters: Image.Image, left: int, top: int, colour: Colour) -> None:
        area = (left, top, left + letters.width, top + letters.height)
        self.picture.paste(colour, area)
        is_light = np.dot(colour, (0.299, 0.587, 0.114)) > 130
        self.picture.paste('black' if is_light else 'white', area, letters)


def side_by_side(left: Image.Image, right: Image.Image) -> Image.Image:
    both = Image.new('RGB', (left.width + right.width, left.height))
    both.paste(left, (0, 0))
    both.paste(right, (left.width, 0))
    return both


@lru_cache(2048)
def _render(text: str, size: int) -> Image.Image:
    """The text's coverage, with a margin. Rendering it takes longer than all other drawing."""
    font, margin = ImageFont.truetype(find_font(text) or DEFAULT_FONT, size), size // 5
    letters = Image.new('L', (round(font.getlength(text)) + 2 * margin, size + 2 * margin))
    ImageDraw.Draw(letters).text((margin, letters.height / 2), text, 255, font, anchor='lm')
    return letters
