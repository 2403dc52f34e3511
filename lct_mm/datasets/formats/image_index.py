"""Finds the image that a label refers to. Tools record paths from another machine, or no path."""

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
from .split_names import FILLER_WORDS, split_name

#: Folders of pictures that are neither photos nor class masks.
OTHER_PICTURES = re.compile(r'segmentationobject|visuali[sz]ation|preview|overlay')
PHOTO_FOLDER = re.compile(r'(jpeg)?(images?|imgs?)')

#: The prefix of a folder word that stands for a split. `valid` and `val2017` both give `/val`.
SPLIT_MARK = '/'


class ImageIndex:
    """Finds images by name. Images with the same name are told apart by their folders.

    Args:
        root: The dataset's folder.
        images: The images to choose from.
        *affixes: An image is also found without a part of its name that matches one of these.
    """

    def __init__(self, root: Path, images: Iterable[Path], *affixes: re.Pattern) -> None:
        self.depth = len(root.parts)
        self.images = list(images)
        self.by_stem: dict[str, set[Path]] = defaultdict(set)
        self.by_path: dict[tuple[str, ...], set[Path]] = defaultdict(set)
        self.by_word: dict[str, set[Path]] = defaultdict(set)
        for image in self.images:
            folders = image.parts[self.depth : -1]
            short_stems = [affix.sub('', image.stem) for affix in affixes]
            for stem in {fold_name(name) for name in (image.stem, *short_stems)}:
                self.by_stem[stem].add(image)
                self.by_path[(*map(fold_name, folders), stem)].add(image)
            for word in _folder_words(folders):
                self.by_word[word].add(image)
        #: The folder words that are needed to tell images with the same name apart.
        self.distinguishing_words: set[str] = set()
        for same_name_images in self.by_stem.values():
            words = [set(self._words_of(image)) for image in same_name_images]
            self.distinguishing_words |= set.union(*words) - set.intersection(*words)

    def find(self, name: str, source: Path, strict: bool = True) -> Path | None:
        """Return the image that a label file refers to, or None if the dataset lacks it.

        Args:
            name: The image's name or path in the label file, with or without a suffix.
            source: The label file. Its own location helps to choose among images of one name.
            strict: Reject an image whose folder contradicts the label file's location.

        Raises:
            InputError: If images in several folders fit equally well.
        """
        suffix = suffix_of(name) if suffix_of(name) in READABLE_SUFFIXES else ''
        for spelling in dict.fromkeys((name, unquote(name))):
            *folders, stem = re.split(r'[\\/]+', fold_name(spelling[: len(spelling) - len(suffix)]))
            if stem in self.by_stem:
                return self._choose_best(
                    self._filter_by_folders(folders, stem, source, strict), suffix, source
                )
        return None

    def find_for_label_file(self, label: Path, stated: str = '') -> Path | None:
        """Return the image named like a label file, or else the image ``stated`` inside the file.

        The file's own name comes first, because renaming an image and its label file does not
        update the name inside.
        """
        suffix = suffix_of(stated) if suffix_of(stated) in READABLE_SUFFIXES else '.jpg'
        return self.find(label.stem + suffix, label) or self.find(stated, label)

    def _filter_by_folders(
        self, stated: list[str], stem: str, source: Path, strict: bool
    ) -> set[Path]:
        """Return the images named ``stem`` whose folders fit the label's path and location.

        ``stated`` holds the folders of the image's path as the label file ``source`` gives it.
        """
        source_folders = source.parts[self.depth : -1]
        if exact := self.by_path.get((*map(fold_name, source_folders), *stated, stem)):
            return exact
        if stated and (exact := self.by_path.get((*stated, stem))):
            return exact
        # A label file that is not named after its image may be named after its split.
        is_named_after_image = (
            fold_name(source.stem) == stem or source.suffix.lower() in READABLE_SUFFIXES
        )
        context = source_folders if is_named_after_image else (*source_folders, source.stem)
        stated_words = _folder_words(tuple(stated))
        found = self.by_stem[stem]
        for word in (*stated_words, *_folder_words(context)):
            if narrowed := found & self.by_word.get(word, set()):
                found = narrowed
            elif word in self.by_word and (strict or word in stated_words):
                if word.startswith(SPLIT_MARK):
                    found = {image for image in found if not self._is_in_a_split(image)}
                elif word in stated_words or word in self.distinguishing_words:
                    return set()
        return found

    def _choose_best(self, found: set[Path], suffix: str, source: Path) -> Path | None:
        """Return the most likely photo among images of one name, or None if there is none.

        Raises an ``InputError`` if the best candidates lie in different folders.
        """
        for preference in (
            lambda image: not OTHER_PICTURES.search(image.parent.name.lower()),
            lambda image: image.suffix.lower() == suffix,
            lambda image: any(
                PHOTO_FOLDER.fullmatch(part.lower()) for part in image.parts[self.depth :]
            ),
            lambda image: image.suffix.lower() in IMAGE_SUFFIXES,
            lambda image: self._words_of(image) == self._words_of(source),
        ):
            if len(found) > 1:
                found = set(filter(preference, found)) or found
        if len({image.parent for image in found}) > 1:
            raise InputError(
                f'{source} could mean {abbreviate(sorted(found))}. Leave some out with --skip.'
            )
        return min(found, default=None)

    def _words_of(self, image: Path) -> tuple[str, ...]:
        """Return the words of the folders that contain a file. See :func:`_folder_words`."""
        return _folder_words(image.parts[self.depth : -1])

    def _is_in_a_split(self, image: Path) -> bool:
        """Return True if a folder on the image's path is named as a split."""
        return any(word.startswith(SPLIT_MARK) for word in self._words_of(image))


@lru_cache(maxsize=4096)
def _folder_words(folders: tuple[str, ...]) -> tuple[str, ...]:
    """Return the words by which label folders and image folders are matched, innermost first.

    A generic ending is dropped, so `cats_masks` gives `cats`. A folder that is named as a split
    also gives that split, prefixed with ``SPLIT_MARK``.
    """
    words = []
    for folder in reversed(folders):
        words.append(re.sub(rf'(^|[_ .-])(jpeg)?({FILLER_WORDS})$', '', fold_name(folder)))
        if named := split_name(folder):
            words.append(SPLIT_MARK + named.split)
    return tuple(word for word in words if word.strip('.'))


def fold_name(name: str) -> str:
    """Return a name in a form for comparing, which ignores case and Unicode composition."""
    return unicodedata.normalize('NFC', name).casefold()
