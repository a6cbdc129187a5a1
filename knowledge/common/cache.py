"""The folder of results that can be computed again."""

import hashlib
import os
from functools import cache
from pathlib import Path

from platformdirs import user_cache_path

from knowledge.common.errors import log


def cache_folder() -> Path:
    return Path(os.environ.get("GRAPHFSL_CACHE") or user_cache_path("graphfsl"))


def cache_path(kind: str, key: object, suffix: str) -> Path:
    """Where to keep a result that depends on nothing but `repr(key)`."""
    return cache_folder() / kind / (hashlib.sha256(repr(key).encode()).hexdigest()[:32] + suffix)


def warn_of_unwritable_cache() -> None:
    _warn_once(cache_folder())


@cache
def _warn_once(folder: Path) -> None:
    log.warning(
        "The cache %s is full or read-only, so this work will not be kept for next time. "
        "Set GRAPHFSL_CACHE to use another folder.",
        folder,
    )
