"""Atomic writes and the cache folder."""

import hashlib
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_cache_path

from knowledge.common.errors import InputError

_MARKER_BYTES = 65_536


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` in one step once the block has succeeded."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".partial-{uuid.uuid4().hex[:8]}-{path.name}")
    try:
        yield scratch
        with scratch.open("r+b") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def refuse_foreign(path: Path, marker: str) -> None:
    """Earlier output, which has `marker` near its start or end, may be replaced; no other file."""
    if path.exists() and (size := path.stat().st_size):
        with path.open("rb") as file:
            head = file.read(_MARKER_BYTES)
            file.seek(max(0, size - _MARKER_BYTES))
            if marker.encode() not in head + file.read():
                raise InputError(f"{path} exists and is not earlier output. Choose another name.")


def refuse_newer(path: Path, version: int, newest: int) -> None:
    if version > newest:
        raise InputError(f"{path} was written by a newer graphfsl. Upgrade to open it.")


def is_partial(path: Path) -> bool:
    """Whether this is a scratch file that a killed process left behind."""
    return path.name.startswith(".partial-")


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def cache_folder() -> Path:
    return Path(os.environ.get("GRAPHFSL_CACHE") or user_cache_path("graphfsl"))


def cache_path(kind: str, key: object, suffix: str) -> Path:
    """Where to keep a result that depends on nothing but `repr(key)`."""
    return cache_folder() / kind / (hashlib.sha256(repr(key).encode()).hexdigest()[:32] + suffix)
