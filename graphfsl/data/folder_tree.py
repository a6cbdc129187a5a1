"""Which class, and which split, each image of a tree of folders belongs to."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from graphfsl.data.folder_names import SPLIT_NAMES, may_sort, only_sorts, splits_named
from graphfsl.data.images import Folder, ImageFile
from knowledge.common.errors import InputError, some


class Place(NamedTuple):
    """`names` runs from the top class down to the image's own. It is empty outside all classes."""

    image: ImageFile
    names: Folder
    split: str | None


@dataclass
class _Tree:
    """A folder, the images directly in it, and the folders in it that lead to images.

    `is_split` says whether the whole tree has test or validation folders.
    """

    path: Path
    is_split: bool
    images: list[ImageFile] = field(default_factory=list)
    children: dict[str, "_Tree"] = field(default_factory=dict)

    @cached_property
    def size(self) -> int:
        return len(self.images) + sum(child.size for child in self.children.values())

    @cached_property
    def splits(self) -> dict[str, str]:
        """Its folders' splits. With no other split anywhere, `vehicles/train` is a class."""
        lone = [child for child in self.children.values() if not child.children]
        is_vehicle = len(self.children) == len(lone) == 1 and not self.is_split
        return {} if is_vehicle else splits_named(self.children)

    @cached_property
    def is_one_class(self) -> bool:
        """Whether the folders in it, if any, only wrap or sort its photos."""
        names, own = list(self.children), self.path.name.casefold()
        if not names or own == "dcim":
            return True
        if 2 * len(self.images) > self.size and (len(names) == 1 or all(map(may_sort, names))):
            return True
        wraps = len(names) == 1 and (names[0].casefold() == own or re.fullmatch(r"0\d+", names[0]))
        sorts = wraps or all(map(only_sorts, names)) or self.splits
        return bool(sorts) and all(child.is_one_class for child in self.children.values())


def place_images(images: Sequence[ImageFile], where: Path) -> list[Place]:
    """In the order of `images`."""
    folders = {name.lower() for image in images for name in image.name.parts[:-1]}
    top = _Tree(where, any(SPLIT_NAMES.get(name, "train") != "train" for name in folders))
    for image in images:
        tree = top
        for name in image.name.parts[:-1]:
            if name not in tree.children:
                tree.children[name] = _Tree(tree.path / name, top.is_split)
            tree = tree.children[name]
        tree.images.append(image)

    found: list[Place] = []
    while len(top.children) == 1 and _wraps_classes(*top.children.values()):  # as most zips have
        found += (Place(image, (), None) for image in top.images)
        (top,) = top.children.values()
    found += _places(top, (), None)
    classes = {place.names for place in found if place.names}
    if len(classes) > 1 and len({names[-1] for names in classes}) == 1 < min(map(len, classes)):
        found = [place._replace(names=place.names[:-1]) for place in found]  # cat/final, dog/final
    return sorted(found, key=lambda place: place.image.name.parts)


def place_verbatim(images: Sequence[ImageFile]) -> list[Place]:
    """As runs of format version 1 took them: every innermost folder is a class."""
    folders = [image.name.parts[:-1] for image in images]
    inner = {folder[:depth] for folder in folders for depth in range(len(folder))}
    classes = set(folders) - inner
    levels = zip(*(folder[:-1] for folder in classes), strict=False)
    start = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    is_split = all(len(f) > start + 1 and f[start].lower() in SPLIT_NAMES for f in classes)
    splits = [is_split and SPLIT_NAMES.get("".join(f[start : start + 1]).lower()) for f in folders]
    return [
        Place(image, folder[start + is_split :], split or None)
        for image, folder, split in zip(images, folders, splits, strict=True)
    ]


def _wraps_classes(tree: _Tree) -> bool:
    if tree.path.name.lower() in SPLIT_NAMES:
        return False
    return not tree.is_one_class or (not tree.images and len(tree.children) > 1)


def _places(tree: _Tree, names: Folder, split: str | None) -> Iterator[Place]:
    """`names` are those of the classes at or above `tree`."""
    children, splits = tree.children, tree.splits
    is_class = bool(names) and tree.is_one_class
    sorts = all(map(only_sorts, children)) and (
        len(children) == 1 or not any(child.is_one_class for child in children.values())
    )
    sorts = sorts or list(children) == [tree.path.name]  # a zip unpacked into its own name
    if not (is_class or splits or sorts):
        _refuse_unclear(tree, names)
    yield from (Place(image, names, split) for image in tree.images)
    for name, child in children.items():
        if is_class:
            yield from _merged(child, names, splits.get(name, split))
            continue
        named = () if splits or sorts else (unicodedata.normalize("NFC", name),)
        inner = list(_places(child, (*names, *named), splits.get(name, split)))
        if splits and not any(place.names for place in inner):
            raise InputError(
                f"{child.path} names a split, not a class, and has no class folders. Put each "
                "class's images in its own folder there, or give the path of a split that has them."
            )
        yield from inner


def _merged(tree: _Tree, names: Folder, split: str | None) -> Iterator[Place]:
    yield from (Place(image, names, split) for image in tree.images)
    for name, child in tree.children.items():
        yield from _merged(child, names, tree.splits.get(name, split))


def _refuse_unclear(tree: _Tree, names: Folder) -> None:
    """For a folder whose own folders are about to be taken as classes."""
    children = tree.children
    if names and tree.images and len(children) == 1:
        ((name, child),) = children.items()
        if child.is_one_class:
            raise InputError(
                f"{tree.path} has photos both in itself and in its only folder, {name}, so either "
                "could be their class. Move them all into one of the two."
            )
    parts = sorted(name for name in children if name.lower() in SPLIT_NAMES)
    # One folder of photos called train is a class, among cars and buses.
    if not names and (len(parts) > 1 or any(not children[name].is_one_class for name in parts)):
        raise InputError(
            f"{tree.path} is split into {some(parts)}, but {some(sorted(children.keys() - parts))} "
            "is not a split. Move it, or give the path of one split."
        )
