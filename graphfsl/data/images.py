"""Finding image files in a folder or zip, and decoding them once."""

import io
import os
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from graphfsl.data.arrays import cached_array
from graphfsl.data.decoding import ImageFit, decode, open_image, thumbnail
from graphfsl.data.folder_names import holds_thumbnails, is_hidden, only_sorts
from knowledge.common.archives import member_name, open_zip
from knowledge.common.errors import InputError, log, reading, some
from knowledge.common.progress import progress_bar

SUFFIXES = {
    *(".avif", ".bmp", ".gif", ".heic", ".heif", ".jfif", ".jpeg"),
    *(".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"),
}
MOST_BYTES = 600_000_000
_REMEDY = "Replace or remove that image."
_DECODED_AT_ONCE = 256

Folder = tuple[str, ...]


class UnreadableImages(InputError):
    """`faults` has a message for each path."""

    def __init__(self, faults: Mapping[str, str]) -> None:
        self.faults, (first, *others) = faults, faults
        also = f" These cannot be read either: {some(others, 20)}." if others else ""
        super().__init__(faults[first] + also)


@dataclass(frozen=True)
class ImageFile:
    """`name` is relative to `container`; `stamp`, its size first, changes with its content."""

    container: Path
    name: PurePosixPath
    stamp: tuple[int, ...]
    read: Callable[[], bytes]

    def __str__(self) -> str:
        return str(self.container / self.name)

    def content(self) -> bytes:
        with reading(self, _REMEDY):
            if self.stamp[0] > MOST_BYTES:
                raise ValueError(f"it is over the limit of {MOST_BYTES // 10**6} MB for an image")
            return self.read()

    def shorter_side(self) -> int:
        with reading(self, _REMEDY):
            return min(open_image(self.content()).size)

    def decode(self, size: int, mode: str, fit: ImageFit = "whole", **options: Any) -> np.ndarray:
        """See `decoding.decode`."""
        with reading(self, _REMEDY):
            return decode(self.content(), size, mode, fit, **options)

    def thumbnail(self, size: int) -> np.ndarray:
        with reading(self, _REMEDY):
            return thumbnail(self.content(), size)


def noting(faults: dict[str, str], work: Callable[[ImageFile], Any]) -> Callable[[ImageFile], Any]:
    """`work`, which for a bad file adds to `faults` and gives None, so that all are found."""

    def attempt(file: ImageFile) -> Any:
        try:
            return work(file)
        except InputError as error:
            faults[str(file)] = str(error)
            return None

    return attempt


def image_at(path: Path) -> ImageFile:
    """A missing file or a dangling link fails when it is read, like any other bad image."""
    try:
        stat = path.stat()
        stamp: tuple[int, ...] = (stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
    except OSError:
        stamp = (0,)
    return ImageFile(path.parent, PurePosixPath(path.name), stamp, path.read_bytes)


def images_of(pixels: np.ndarray) -> list[ImageFile]:
    """uint8 [n, height, width, channels] as if each were a file."""

    def read(row: int) -> bytes:
        file = io.BytesIO()
        Image.fromarray(pixels[row].squeeze()).save(file, "BMP")
        return file.getvalue()

    stamps = ((image.size, zlib.crc32(image.tobytes())) for image in pixels)
    return [
        ImageFile(Path(), PurePosixPath(str(row)), stamp, partial(read, row))
        for row, stamp in enumerate(stamps)
    ]


class Listing(NamedTuple):
    """The images of a folder or zip, sorted by name, and the folders that hold no file at all."""

    images: list[ImageFile]
    empty_folders: list[Folder]


def list_images(container: Path) -> list[ImageFile]:
    return list_contents(container).images


def list_contents(container: Path, verbatim: bool = False) -> Listing:
    """Without hidden and system files, and without thumbnails of the other images."""
    with reading(container, "Give a folder per class, a zip of one, or an .npz feature file."):
        files, folders = (
            _list_folder(container) if container.is_dir() else _list_zip(container, verbatim)
        )
    files = [file for file in files if not any(map(is_hidden, file.name.parts))]
    used = {file.name.parts[:end] for file in files for end in range(len(file.name.parts))}
    empty = [f for f in folders if f not in used and not any(map(is_hidden, f))]
    if others := [file.name for file in files if file.name.suffix.lower() not in SUFFIXES]:
        log.info("Skipped files in %s that are not named as images: %s", container, some(others, 3))
    images = [file for file in files if file.name.suffix.lower() in SUFFIXES]
    if not verbatim and (thumbnails := _thumbnail_folders({f.name.parts[:-1] for f in images})):
        log.info("Skipped thumbnails in %s: %s", container, some(sorted(map("/".join, thumbnails))))
        images = [file for file in images if file.name.parts[:-1] not in thumbnails]
    return Listing(sorted(images, key=lambda file: file.name.parts), sorted(empty))


def _thumbnail_folders(folders: set[Folder]) -> set[Folder]:
    """Those beside the photos, or beside folders that only sort them. `thumbs` can be a class."""
    inside = defaultdict(set)
    for folder in folders:
        for depth, name in enumerate(folder):
            inside[folder[:depth]].add(name)

    def is_spare(parent: Folder, name: str) -> bool:
        if not holds_thumbnails(name):
            return False
        others = [other for other in inside[parent] if not holds_thumbnails(other)]
        return all(map(only_sorts, others)) and bool(others or parent in folders)

    return {f for f in folders if any(is_spare(f[:depth], name) for depth, name in enumerate(f))}


def _list_folder(folder: Path) -> tuple[list[ImageFile], list[Folder]]:
    def fail(error: OSError) -> None:
        raise error

    files, folders = [], []
    for parent, inner, names in os.walk(folder, onerror=fail, followlinks=True):
        inner[:] = [name for name in inner if not is_hidden(name)]
        place = Path(parent).relative_to(folder).parts
        folders += [(*place, name) for name in inner]
        for name in names:
            file = image_at(Path(parent, name))
            if file.stamp == (0,) and not (file.name.suffix or is_hidden(name)):
                folders.append((*place, name))  # a dangling link, as if to a class's folder
            else:
                files.append(replace(file, container=folder, name=PurePosixPath(*place, name)))
    return files, folders


def _list_zip(path: Path, verbatim: bool) -> tuple[list[ImageFile], list[Folder]]:
    archive, files, folders = open_zip(path), [], []
    for entry in archive.infolist():
        name = (entry.filename if verbatim else member_name(entry)).replace("\\", "/")
        if name.endswith("/"):
            folders.append(PurePosixPath(name).parts)
        else:
            stamp = (entry.file_size, entry.CRC)
            files.append(ImageFile(path, PurePosixPath(name), stamp, partial(archive.read, entry)))
    return files, folders


def decode_images(
    files: Sequence[ImageFile], size: int, mode: str, fit: ImageFit = "whole"
) -> np.ndarray:
    """uint8 [n, size, size, channels], decoded in parallel unless the cache has them."""

    def blocks() -> Iterator[np.ndarray]:
        faults: dict[str, str] = {}
        one = noting(faults, lambda file: file.decode(size, mode, fit))
        workers = os.cpu_count() or 1
        with progress_bar("Decoding", len(files)) as show, ThreadPoolExecutor(workers) as pool:
            for start in range(0, len(files), _DECODED_AT_ONCE):
                places = np.arange(start, min(len(files), start + _DECODED_AT_ONCE))
                shares = pool.map(
                    lambda share: [one(files[i]) for i in share], np.array_split(places, workers)
                )
                images = [image for share in shares for image in share]
                if not faults:
                    yield np.stack(images)
                show(start)
        if faults:
            raise UnreadableImages(dict(sorted(faults.items())))

    key = (size, mode, fit, [(str(file.name), file.stamp) for file in files])
    return cached_array(key, (len(files), size, size, len(mode)), np.uint8, blocks)
