"""Writing so that a kill, a full disk or a second run loses nothing."""

import hashlib
import os
import sqlite3
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from .errors import InputError

#: Most file systems take 255.
MAX_NAME_BYTES = 230


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a name to write to. The file replaces ``path`` only once all of it is on disk."""
    partial = path.with_name(f'.{shortened(path.name)}.partial')
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield partial
        _sync(partial, os.O_RDWR)
        partial.replace(path)
        if os.name == 'posix':
            _sync(path.parent, os.O_RDONLY)  # or a power cut could undo the rename
    except OSError as error:
        raise InputError(
            f'{path} cannot be written: {error.strerror}. What was saved before is intact. '
            'Make room or fix the folder, then run again (to train, with --resume).'
        ) from error
    finally:
        partial.unlink(missing_ok=True)


def shortened(name: str) -> str:
    """Return a file name that leaves room for two more suffixes. Long names stay distinct."""
    if len(encoded := os.fsencode(name)) <= MAX_NAME_BYTES:
        return name
    start = encoded[: MAX_NAME_BYTES - 20].decode(errors='ignore')
    return f'{start}-{hashlib.sha256(encoded).hexdigest()[:8]}{Path(name).suffix[:10]}'


def check_output_path(path: Path, suffixes: Sequence[str], overwrite: bool) -> Path:
    """Check, before the work starts, that its result may be written to ``path``."""
    if path.suffix not in suffixes:
        raise InputError(f'{path} must end in {" or ".join(suffixes)}.')
    if path.exists() and not overwrite:
        raise InputError(f'{path} exists. Choose another name, or pass --overwrite.')
    return path


def check_not_an_input(outputs: Iterable[Path], inputs: Iterable[str | Path | None]) -> None:
    """Refuse an output that is one of the command's inputs, under any name."""
    files = [Path(name).expanduser() for name in inputs if name]
    for output in filter(Path.exists, outputs):
        if any(file.exists() and file.samefile(output) for file in files):
            raise InputError(
                f'{output} is an input of this command. Choose another name for the result.'
            )


def remove_partial_files(folder: Path) -> None:
    """Clear away what a killed run was writing."""
    for partial in folder.glob('.*.partial'):
        partial.unlink()


@contextmanager
def lock_work_dir(folder: Path) -> Iterator[None]:
    """Keep other runs out of ``folder``.

    SQLite's lock works on every platform and ends with the process, however that dies. Unlike
    ``flock``, it does not live on in a killed run's forked data workers.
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
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
