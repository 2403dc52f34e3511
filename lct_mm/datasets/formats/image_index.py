"""Finds the image that a label means. Tools record the paths of their own machine, or none."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from urllib.parse import unquote

from ...common.errors import InputError, abbreviate
from ..decoding import READABLE_SUFFIXES
from ..images import IMAGE_SUFFIXES
from ..listing import suffix_of
from .split_names import FILLER, split_name

#: Folders of pictures that are neither photos nor masks of classes.
OTHER_PICTURES = re.compile(r'segmentationobject|visuali[sz]ation|preview|overlay')
PHOTO_FOLDER = re.compile(r'(jpeg)?(images?|imgs?)')

#: Starts the word that stands for a split, however its folder spells it.
SPLIT_MARK = '/'


class ImageIndex:
    """Finds images by name. Folders tell images of one name apart.

    Args:
        root: The dataset's folder.
        images: The images to choose from.
        *affixes: An image is also found without a part of its name that matches one of these.
    """

    def __init__(self, root: Path, images: Iterable[Path], *affixes: re.Pattern) -> None:
        self.depth, self.images = len(root.parts), list(images)
        self.by_stem: dict[str, set[Path]] = defaultdict(set)
        self.by_path: dict[tuple[str, ...], set[Path]] = defaultdict(set)
        self.by_word: dict[str, set[Path]] = defaultdict(set)
        for image in self.images:
            folders = image.parts[self.depth : -1]
            for stem in {folded(image.stem), *(folded(x.sub('', image.stem)) for x in affixes)}:
                self.by_stem[stem].add(image)
                self.by_path[(*map(folded, folders), stem)].add(image)
            for word in _words(folders):
                self.by_word[word].add(image)
        #: The folders that are needed to tell images of one name apart.
        self.telling: set[str] = set()
        for namesakes in self.by_stem.values():
            words = [set(self._words_of(image)) for image in namesakes]
            self.telling |= set.union(*words) - set.intersection(*words)

    def find(self, name: str, source: Path, strict: bool = True) -> Path | None:
        """Return the image that the file ``source`` calls ``name``, with or without a suffix.

        If ``strict``, an image in another folder than the label suggests is another image.
        """
        suffix = suffix_of(name) if suffix_of(name) in READABLE_SUFFIXES else ''
        for spelling in dict.fromkeys((name, unquote(name))):
            *folders, stem = re.split(r'[\\/]+', folded(spelling[: len(spelling) - len(suffix)]))
            if stem in self.by_stem:
                return self._choose(self._narrow(folders, stem, source, strict), suffix, source)
        return None

    def find_namesake(self, label: Path, stated: str = '') -> Path | None:
        """Return the image of a label file's own name, or else the one that the file states.

        The own name comes first, since renaming a pair of files leaves the stated one behind.
        """
        suffix = suffix_of(stated) if suffix_of(stated) in READABLE_SUFFIXES else '.jpg'
        return self.find(label.stem + suffix, label) or self.find(stated, label)

    def _narrow(self, stated: list[str], stem: str, source: Path, strict: bool) -> set[Path]:
        own = source.parts[self.depth : -1]
        if exact := self.by_path.get((*map(folded, own), *stated, stem)):
            return exact
        if stated and (exact := self.by_path.get((*stated, stem))):
            return exact
        # A label file that is not named after its image may be named after its split.
        is_namesake = folded(source.stem) == stem or source.suffix.lower() in READABLE_SUFFIXES
        context = own if is_namesake else (*own, source.stem)
        stated_words, found = _words(tuple(stated)), self.by_stem[stem]
        for word in (*stated_words, *_words(context)):
            if narrowed := found & self.by_word.get(word, set()):
                found = narrowed
            elif word in self.by_word and (strict or word in stated_words):
                if word.startswith(SPLIT_MARK):
                    found = {image for image in found if not self._is_in_a_split(image)}
                elif word in stated_words or word in self.telling:
                    return set()
        return found

    def _choose(self, found: set[Path], suffix: str, source: Path) -> Path | None:
        for preference in (
            lambda image: not OTHER_PICTURES.search(image.parent.name.lower()),
            lambda image: image.suffix.lower() == suffix,
            lambda image: any(PHOTO_FOLDER.fullmatch(p.lower()) for p in image.parts[self.depth :]),
            lambda image: image.suffix.lower() in IMAGE_SUFFIXES,
            lambda image: self._words_of(image) == self._words_of(source),
        ):
            found = (set(filter(preference, found)) or found) if len(found) > 1 else found
        if len({image.parent for image in found}) > 1:
            raise InputError(
                f'{source} could mean {abbreviate(sorted(found))}. Leave some out with --skip.'
            )
        return min(found, default=None)

    def _words_of(self, image: Path) -> tuple[str, ...]:
        return _words(image.parts[self.depth : -1])

    def _is_in_a_split(self, image: Path) -> bool:
        return any(word.startswith(SPLIT_MARK) for word in self._words_of(image))


@lru_cache(maxsize=4096)
def _words(folders: tuple[str, ...]) -> tuple[str, ...]:
    """Return what the folders say of their files, innermost first. `cats_masks` says `cats`."""
    words = []
    for folder in reversed(folders):
        words.append(re.sub(rf'(^|[_ .-])(jpeg)?({FILLER})$', '', folded(folder)))
        if named := split_name(folder):
            words.append(SPLIT_MARK + named.split)
    return tuple(word for word in words if word.strip('.'))


def folded(name: str) -> str:
    return unicodedata.normalize('NFC', name).casefold()
