"""Remembers what was computed from a dataset's files, so that a later run need not read them."""

import hashlib
import os
import pickle
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

#: Part of the file's name. Raise it when a step of the reading, or what is cached, changes.
VERSION = 2


class Cache:
    """Values by key, in the user's cache folder. Losing it costs only time, so it never raises."""

    def __init__(self, root: Path, purpose: str) -> None:
        name = hashlib.sha256(os.fsencode(root.resolve())).hexdigest()[:16]
        self.path = user_cache_path('lct_mm') / f'{name}-{purpose}-{VERSION}.sqlite'
        self.stored: dict[bytes, bytes] = {}
        self.added: dict[bytes, bytes] = {}
        with suppress(OSError, sqlite3.Error), self._database() as database:
            self.stored = dict(database.execute('SELECT key, value FROM entries'))

    def get(self, key: str, stamp: object = None) -> Any:
        """Return the value that was put with an equal ``stamp``, or None."""
        if content := self.stored.get(os.fsencode(key)):
            with suppress(pickle.UnpicklingError, AttributeError, ImportError, TypeError):
                stored_stamp, value = pickle.loads(content)
                return value if stored_stamp == stamp else None
        return None

    def put(self, key: str, value: Any, stamp: object = None) -> None:
        self.stored[os.fsencode(key)] = self.added[os.fsencode(key)] = pickle.dumps((stamp, value))

    def save(self) -> None:
        if self.added:
            with suppress(OSError, sqlite3.Error), self._database() as database, database:
                database.executemany('REPLACE INTO entries VALUES (?, ?)', self.added.items())
            self.added = {}

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        self.path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        with closing(sqlite3.connect(self.path)) as database:
            database.execute(
                'CREATE TABLE IF NOT EXISTS entries (key BLOB PRIMARY KEY, value BLOB)'
            )
            yield database


def file_stamp(path: Path) -> tuple[int, ...]:
    """Return what changes whenever a file does. It is empty for a broken link."""
    try:
        status = path.stat()
    except OSError:
        return ()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns
