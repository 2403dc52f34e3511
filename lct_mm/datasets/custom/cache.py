"""Remembers what was computed from a dataset's files, so that a later run need not read them."""

import hashlib
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from platformdirs import user_cache_path

#: Part of the file's name. Raise it when what is cached changes its meaning.
VERSION = 1


class Cache:
    """Bytes by key. Losing it costs only time, so a folder that cannot be written is no fault."""

    def __init__(self, root: Path) -> None:
        name = hashlib.sha256(os.fsencode(root.resolve())).hexdigest()[:16]
        self.path = user_cache_path('lct_mm') / f'{name}-{VERSION}.sqlite'
        self.stored: dict[bytes, bytes] = {}
        self.added: dict[bytes, bytes] = {}
        with suppress(OSError, sqlite3.Error), self._database() as database:
            self.stored = dict(database.execute('SELECT key, value FROM entries'))

    def get(self, key: bytes) -> bytes | None:
        return self.stored.get(key)

    def put(self, key: bytes, value: bytes) -> None:
        self.stored[key] = self.added[key] = value

    def save(self) -> None:
        if self.added:
            with suppress(OSError, sqlite3.Error), self._database() as database, database:
                database.executemany('REPLACE INTO entries VALUES (?, ?)', self.added.items())
            self.added = {}

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(self.path)) as database:
            database.execute(
                'CREATE TABLE IF NOT EXISTS entries (key BLOB PRIMARY KEY, value BLOB)'
            )
            yield database
