"""Atomic writes, and what may be written over."""

import os
import re
import shutil
import socket
import tempfile
import time
import uuid
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from knowledge.common.errors import InputError

_MARKER_BYTES = 65_536
_SCRATCH = re.compile(r"\.partial-[0-9a-f]{8}-(?:([0-9a-f]{8})-(\d+)-)?")
_SECONDS_UNTIL_ABANDONED = 24 * 3600


class WriteError(InputError):
    """A disk is full or read-only."""


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Name `path` in the system's error, which would name a scratch file or none."""
    try:
        yield
    except (OSError, WriteError) as error:
        cause = error.__cause__ if isinstance(error, WriteError) else error
        raise WriteError(
            f"Cannot write {path}: {getattr(cause, 'strerror', None) or cause}. "
            "Make room there, or choose a place that you can write to."
        ) from cause


@contextmanager
def scratch_beside(path: Path) -> Iterator[Path]:
    """Yield a free name for a file or folder. Whatever has that name afterwards is deleted."""
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        for earlier in path.parent.glob(".partial-*"):
            with suppress(OSError):  # it may be another user's, or just have gone
                if _is_abandoned(earlier):
                    _delete(earlier)
        owner = f"{_machine()}-{os.getpid()}"
        scratch = path.with_name(f".partial-{uuid.uuid4().hex[:8]}-{owner}-{path.name[-40:]}")
        try:
            yield scratch
        finally:
            with suppress(OSError):
                _delete(scratch)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` in one step once the block has succeeded."""
    with scratch_beside(path) as scratch:
        scratch.touch()  # so that a read-only disk is noticed before the work
        yield scratch
        with scratch.open("r+b") as written:
            os.fsync(written.fileno())
        scratch.replace(path)


def is_partial(path: Path) -> bool:
    """Whether this is a scratch file, as a killed process leaves behind."""
    return path.name.startswith(".partial-")


def _machine() -> str:
    return f"{zlib.crc32(socket.gethostname().encode()):08x}"


def _is_abandoned(scratch: Path) -> bool:
    """Only its age tells whether a process of another machine still needs it."""
    if not (name := _SCRATCH.match(scratch.name)):
        return False
    if name[1] == _machine():
        return not psutil.pid_exists(int(name[2]))
    return time.time() - scratch.stat().st_mtime > _SECONDS_UNTIL_ABANDONED


def _delete(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink()


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def refuse_unwritable(path: Path) -> None:
    """Fail before the work that would end in writing `path`."""
    nearest = next(folder for folder in path.absolute().parents if folder.exists())
    with writing(path):
        tempfile.TemporaryFile(dir=nearest).close()


def refuse_foreign(path: Path, marker: str) -> None:
    """Earlier output, which has `marker` near its start or end, may be replaced; no other file."""
    refuse_unwritable(path)
    if path.exists() and (size := path.stat().st_size):
        with path.open("rb") as file:
            head = file.read(_MARKER_BYTES)
            file.seek(max(0, size - _MARKER_BYTES))
            if marker.encode() not in head + file.read():
                raise InputError(f"{path} exists and is not earlier output. Choose another name.")


def refuse_replacing_inputs(outputs: Iterable[Path | None], inputs: Iterable[object]) -> None:
    """Links and other spellings of a path count as that file."""
    read = [path for path in inputs if isinstance(path, str | Path) and Path(path).exists()]
    for output in outputs:
        if output and output.exists() and any(map(output.samefile, read)):
            raise InputError(f"{output} is also an input, and would be lost. Choose another name.")


def refuse_newer(path: Path, version: int, newest: int) -> None:
    if version > newest:
        raise InputError(f"{path} was written by a newer graphfsl. Upgrade to open it.")
