"""Lists the photos of folders that have no labels, for ``train --unlabelled`` and ``pretrain``."""

from pathlib import Path

from mmengine import Config

from ..common.errors import InputError
from ..datasets.images import images_under


def list_photos(folder: Path, flag: str) -> list[Path]:
    """Return the images in a folder and below it, sorted. ``flag`` names it in error messages."""
    if not folder.is_dir():
        raise InputError(f'There is no folder {folder}. Give {flag} a folder of images.')
    photos = images_under(folder)
    if not photos:
        raise InputError(f'{folder} holds no images. Give {flag} a folder of JPEGs or PNGs.')
    return photos


def list_unlabelled_photos(cfg: Config) -> list[Path]:
    """Return the images of the folders in a config's ``teaching`` setting, each once."""
    folders = cfg.teaching.photos if cfg.get('teaching') else []
    photos = (photo for folder in folders for photo in list_photos(Path(folder), '--unlabelled'))
    return list(dict.fromkeys(photos))
