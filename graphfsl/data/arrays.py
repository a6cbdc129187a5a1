"""Arrays that may be larger than memory: mapped from their own file, or from the cache."""

import os
import shutil
import struct
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from math import prod
from pathlib import Path
from typing import IO

import numpy as np
import psutil
from numpy.lib import format as npy
from numpy.typing import DTypeLike

from knowledge.common.archives import open_zip
from knowledge.common.cache import cache_folder, cache_path, warn_of_unwritable_cache
from knowledge.common.errors import reading
from knowledge.common.files import WriteError, replacing

MOST_LOADED_BYTES = 250_000_000
_BYTES_AT_ONCE = 2**24


def cached_array(
    key: object,
    shape: tuple[int, ...],
    dtype: DTypeLike,
    blocks: Callable[[], Iterable[np.ndarray]],
) -> np.ndarray:
    """The array whose rows `blocks` gives, kept on disk under `key`, or else in memory."""
    path, dtype = cache_path("arrays", key, ".npy"), np.dtype(dtype)
    try:
        if not os.access(path, os.R_OK):
            # Written, not mapped: a full disk kills a process that writes through a map.
            with replacing(path) as scratch, scratch.open("wb") as file:
                header = {"descr": dtype.str, "fortran_order": False, "shape": shape}
                npy.write_array_header_1_0(file, header)
                file.writelines(np.ascontiguousarray(block, dtype).data for block in blocks())
    except WriteError:
        if 4 * prod(shape) * dtype.itemsize > psutil.virtual_memory().available:
            raise
        warn_of_unwritable_cache()
        return np.concatenate([block.astype(dtype) for block in blocks()])
    with reading(path, "Delete that cache file."):
        return np.load(path, mmap_mode="r")


def read_array(path: Path, key: str) -> np.ndarray:
    """A member of an `.npz`. Large features are mapped, as float32, and so are large images."""
    with open_zip(path) as archive, archive.open(member := archive.getinfo(f"{key}.npy")) as stream:
        if member.file_size <= MOST_LOADED_BYTES or key not in ("x", "weak_x"):
            return npy.read_array(stream, allow_pickle=False)
        version = npy.read_magic(stream)
        read_header = npy.read_array_header_1_0 if version == (1, 0) else npy.read_array_header_2_0
        shape, by_columns, dtype = read_header(stream)
        header, wanted = stream.tell(), np.uint8 if len(shape) == 4 and dtype == np.uint8 else "f4"
        if dtype.kind not in "fiub" or header + dtype.itemsize * np.prod(shape) != member.file_size:
            raise ValueError(f"it does not hold the numbers of an array of shape {shape}")
        if member.compress_type == zipfile.ZIP_STORED and dtype == wanted and not by_columns:
            while stream.read(_BYTES_AT_ONCE):  # reaching the end checks the checksum
                pass
            return np.memmap(path, dtype, "r", _start_of(member, path) + header, shape)

        def blocks() -> Iterator[np.ndarray]:
            stream.seek(header)
            return (_column_major_rows if by_columns else _rows)(stream, dtype, shape)

        return cached_array((key, member.CRC, shape, dtype.str), shape, wanted, blocks)


def _start_of(member: zipfile.ZipInfo, path: Path) -> int:
    """A member's local header ends with the lengths of two fields that come before its data."""
    with path.open("rb") as file:
        file.seek(member.header_offset + 26)
        return member.header_offset + 30 + sum(struct.unpack("<HH", file.read(4)))


def _rows(stream: IO[bytes], dtype: np.dtype, shape: tuple[int, ...]) -> Iterator[np.ndarray]:
    row_bytes = prod(shape[1:]) * dtype.itemsize
    while block := stream.read(max(1, _BYTES_AT_ONCE // row_bytes) * row_bytes):
        yield np.frombuffer(block, dtype).reshape(-1, *shape[1:])


def _column_major_rows(
    stream: IO[bytes], dtype: np.dtype, shape: tuple[int, ...]
) -> Iterator[np.ndarray]:
    """Each row is spread over the whole stream, so that is unpacked first."""
    folder = cache_folder() if os.access(cache_folder(), os.W_OK) else None
    with tempfile.TemporaryFile(dir=folder) as file:
        shutil.copyfileobj(stream, file)
        file.flush()
        whole = np.memmap(file, dtype, "r", shape=shape, order="F")
        yield from np.array_split(whole, min(len(whole), 1 + whole.nbytes // _BYTES_AT_ONCE))
