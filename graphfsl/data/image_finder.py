"""From a table's cell to the image that it names."""

import os
import unicodedata
from collections import defaultdict
from pathlib import Path, PurePosixPath

from graphfsl.data.images import SUFFIXES, ImageFile, image_at, list_images


def has_image_suffix(cell: str) -> bool:
    return PurePosixPath(cell).suffix.lower() in SUFFIXES


class ImageFinder:
    """Paths start from `folder`. They may lead into a zip, and leave out the image's suffix."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._names: dict[Path, dict[str, list[ImageFile]]] = {}
        self._zips: dict[Path, dict[Path, list[ImageFile]]] = {}

    def path(self, cell: str) -> Path:
        return self.folder / cell.replace("\\", "/")

    def find(self, cell: str) -> list[ImageFile]:
        """One image, none, or several that differ in their suffix or letter case."""
        if not cell:
            return []
        if os.path.isfile(path := self.path(cell)):  # noqa: PTH113 (this never raises)
            return [image_at(path)]
        if path.parent not in self._names:
            names = self._names.setdefault(path.parent, defaultdict(list))
            for image in self._images_in(path.parent):
                for name in (image.name.name, image.name.stem):
                    names[_key(name)].append(image)
        found = self._names[path.parent].get(_key(path.name), [])
        return [
            image for image in found if path.name in (image.name.name, image.name.stem)
        ] or found

    def _images_in(self, folder: Path) -> list[ImageFile]:
        if os.path.isdir(folder):  # noqa: PTH112
            return [image_at(path) for path in folder.iterdir() if has_image_suffix(path.name)]
        zips = (path for path in (folder, *folder.parents) if path.suffix.lower() == ".zip")
        if (archive := next(filter(os.path.isfile, zips), None)) is None:
            return []
        if archive not in self._zips:
            inside = self._zips.setdefault(archive, defaultdict(list))
            for image in list_images(archive):
                inside[archive / image.name.parent].append(image)
        return self._zips[archive][folder]


def _key(name: str) -> str:
    """Windows and macOS ignore case, and macOS stores accents apart from their letters."""
    return unicodedata.normalize("NFC", name).casefold()
