"""Writes files so that a killed process, a full disk or a second run loses no data."""

import hashlib
import os
import sqlite3
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from .errors import InputError

#: Most file systems allow 255 bytes in a name. The rest is left for suffixes such as `.partial`.
MAX_NAME_BYTES = 230


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to, which replaces ``path`` once it is complete and on disk.

    Missing folders are created. If the block fails, ``path`` stays as it was. An ``OSError``
    becomes an ``InputError``.
    """
    partial = path.with_name(f'.{shorten_file_name(path.name)}.partial')
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield partial
        _sync(partial, os.O_RDWR)
        partial.replace(path)
        if os.name == 'posix':
            _sync(path.parent, os.O_RDONLY)  # Otherwise a power cut could undo the rename.
    except OSError as error:
        raise InputError(
            f'{path} cannot be written: {error.strerror}. What was saved before is intact. '
            'Make room or fix the folder, then run again (to train, with --resume).'
        ) from error
    finally:
        partial.unlink(missing_ok=True)


def shorten_file_name(name: str) -> str:
    """Return the file name, cut if it is too long to leave room for two more suffixes.

    A name that is cut gets a hash of the whole name, so that different names stay different.
    """
    if len(encoded := os.fsencode(name)) <= MAX_NAME_BYTES:
        return name
    start = encoded[: MAX_NAME_BYTES - 20].decode(errors='ignore')
    return f'{start}-{hashlib.sha256(encoded).hexdigest()[:8]}{Path(name).suffix[:10]}'


def check_output_path(path: Path, suffixes: Sequence[str], overwrite: bool) -> Path:
    """Return ``path`` if it has one of ``suffixes`` and is new or may be replaced, else raise."""
    if path.suffix not in suffixes:
        raise InputError(f'{path} must end in {" or ".join(suffixes)}.')
    if path.exists() and not overwrite:
        raise InputError(f'{path} exists. Choose another name, or pass --overwrite.')
    return path


def check_not_an_input(outputs: Iterable[Path], inputs: Iterable[str | Path | None]) -> None:
    """Raise an ``InputError`` if an output is the same file as an input, even through a link."""
    files = [Path(name).expanduser() for name in inputs if name]
    for output in filter(Path.exists, outputs):
        if any(file.exists() and file.samefile(output) for file in files):
            raise InputError(
                f'{output} is an input of this command. Choose another name for the result.'
            )


def remove_partial_files(folder: Path) -> None:
    """Delete the temporary files of ``atomic_write`` that a killed run has left in ``folder``."""
    for partial in folder.glob('.*.partial'):
        partial.unlink()


@contextmanager
def lock_work_dir(folder: Path) -> Iterator[None]:
    """Lock ``folder`` for the block, or raise an ``InputError`` if another run has locked it.

    SQLite's lock works on every platform and ends with the process, however that dies. Unlike
    ``flock``, it does not live on in a killed run's forked data workers. If the file system has no
    locks, this only warns.
    """
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        try:
            lock = stack.enter_context(closing(sqlite3.connect(folder / '.lock', timeout=0)))
            lock.executescript('PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE')
        except sqlite3.Error as error:
            if 'database is locked' in str(error):
                raise InputError(
                    f'Another run seems to be training in {folder}. Wait for it, or choose '
                    'another --work-dir.'
                ) from error
            # Some network file systems have no locks.
            warnings.warn(
                f'{folder} cannot be locked ({error}). Start no other run there.', stacklevel=1
            )
        yield


def _sync(path: Path, flags: int) -> None:
    """Flush a file or folder to disk. ``flags`` are those of ``os.open``."""
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
