"""Features by the digest of their image, kept between jobs where the cache can be written."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress

from knowledge.common.cache import cache_path, warn_of_unwritable_cache
from knowledge.common.errors import reading


class FeatureCache:
    """`key` holds all that the features depend on besides the image."""

    def __init__(self, key: object) -> None:
        self.path, self.writable = cache_path("features", key, ".db"), True

    def read(self, digests: Iterable[bytes]) -> dict[bytes, bytes]:
        query, found = "SELECT image, x FROM features WHERE image = ?", dict[bytes, bytes]()
        with (
            reading(self.path, "Delete that cache file."),
            suppress(OSError, sqlite3.OperationalError),
            self._opened() as database,
        ):
            found.update(row for digest in digests for row in database.execute(query, (digest,)))
        return found

    def write(self, features: Mapping[bytes, bytes]) -> None:
        if not self.writable:
            return
        try:
            with self._opened() as database, database:
                database.executemany(
                    "INSERT OR IGNORE INTO features VALUES (?, ?)", features.items()
                )
        except (OSError, sqlite3.OperationalError):
            self.writable = False
            warn_of_unwritable_cache()

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(self.path, timeout=60)) as database:
            database.execute("CREATE TABLE IF NOT EXISTS features (image BLOB PRIMARY KEY, x BLOB)")
            yield database
