"""Caches what was computed from a dataset's files, so that a later run need not read them again."""

import hashlib
import os
import pickle
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

#: Part of the cache file's name. Raise it when a reading step or a pickled class changes.
VERSION = 3


class Cache:
    """A key-value store in the user's cache folder.

    Errors of the cache file are ignored, because a lost cache costs only time.

    Args:
        root: The dataset's folder. Each dataset has its own cache files.
        purpose: A word for what is cached, which becomes part of the file's name.
    """

    def __init__(self, root: Path, purpose: str) -> None:
        name = hashlib.sha256(os.fsencode(root.resolve())).hexdigest()[:16]
        self.path = user_cache_path('lct_mm') / f'{name}-{purpose}-{VERSION}.sqlite'
        self.stored: dict[bytes, bytes] = {}
        self.added: dict[bytes, bytes] = {}
        with suppress(OSError, sqlite3.Error), self._database() as database:
            self.stored = dict(database.execute('SELECT key, value FROM entries'))

    def get(self, key: str, stamp: object = None) -> Any:
        """Return the value under ``key`` if it was stored with an equal ``stamp``, or else None."""
        if content := self.stored.get(os.fsencode(key)):
            with suppress(pickle.UnpicklingError, AttributeError, ImportError, TypeError):
                stored_stamp, value = pickle.loads(content)
                return value if stored_stamp == stamp else None
        return None

    def put(self, key: str, value: Any, stamp: object = None) -> None:
        """Store a value in memory, with a ``stamp`` of its inputs. :meth:`save` writes it."""
        encoded_key = os.fsencode(key)
        self.stored[encoded_key] = self.added[encoded_key] = pickle.dumps((stamp, value))

    def save(self) -> None:
        """Write the values that were added since the last save to the cache file."""
        if self.added:
            with suppress(OSError, sqlite3.Error), self._database() as database, database:
                database.executemany('REPLACE INTO entries VALUES (?, ?)', self.added.items())
            self.added = {}

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        """Open the cache's database, and create it if it does not exist."""
        self.path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        with closing(sqlite3.connect(self.path)) as database:
            database.execute(
                'CREATE TABLE IF NOT EXISTS entries (key BLOB PRIMARY KEY, value BLOB)'
            )
            yield database


def file_stamp(path: Path) -> tuple[int, ...]:
    """Return a file's size and change times, or an empty tuple if it is missing or unreachable."""
    try:
        status = path.stat()
    except OSError:
        return ()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns
