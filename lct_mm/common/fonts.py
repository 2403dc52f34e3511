"""Finds a font that can draw a user's text, in any writing system."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path

import matplotlib

#: This font comes with matplotlib, and has Latin, Greek, Cyrillic, Hebrew and Arabic.
DEFAULT_FONT = str(Path(matplotlib.get_data_path(), 'fonts/ttf/DejaVuSans.ttf'))


@lru_cache(4096)
def find_font(text: str) -> str | None:
    """Return the path of a font that has every character of ``text``, or None if there is none."""
    needed = {ord(character) for character in text if not character.isspace()}
    return next((path for path in _font_files() if needed <= _characters(path)), None)


def _font_files() -> Iterator[str]:
    """Yield the default font's path, and only then search for the system's fonts."""
    yield DEFAULT_FONT
    yield from _system_fonts()


@cache
def _system_fonts() -> list[str]:
    """Return the paths of the installed fonts, with regular sans-serif fonts first."""
    from matplotlib.font_manager import findSystemFonts

    # macOS's LastResort font has only a placeholder for every character.
    paths = (path for path in findSystemFonts() if 'LastResort' not in path)
    return sorted(paths, key=lambda path: ('Sans' not in path, 'Regular' not in path, path))


@lru_cache(64)
def _characters(path: str) -> frozenset[int]:
    """Return the code points that a font file has, or none if it is unreadable or not scalable."""
    from matplotlib.ft2font import FT2Font

    with suppress(OSError, RuntimeError):
        if (font := FT2Font(path)).scalable:
            return frozenset(font.get_charmap())
    return frozenset()
