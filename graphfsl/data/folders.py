"""A folder per class, or a zip of one."""

import unicodedata
from collections import Counter
from dataclasses import replace
from pathlib import Path

from graphfsl.data.dataset import Dataset
from graphfsl.data.folder_names import SPLIT_NAMES, only_sorts
from graphfsl.data.folder_tree import Place, place_images, place_verbatim
from graphfsl.data.image_sets import labelled_images
from graphfsl.data.images import Folder, list_contents
from graphfsl.data.splits import from_row_splits
from knowledge.common.errors import InputError, log, some


def read_folders(path: Path, image_size: int | None = None, verbatim: bool = False) -> Dataset:
    """Each innermost folder is a class, and the folders above it are its hierarchy.

    Images that lie directly in one of those are weak examples of it. Folders that only wrap or
    sort photos are passed over. Folders named train, val and test split the classes if no class is
    in two of them; otherwise `test` marks the rows from the test folder.

    `verbatim` passes over no folder and mends no name, to find the classes that an old run has.
    """
    images, empty = list_contents(path, verbatim)
    places = place_verbatim(images) if verbatim else place_images(images, path)
    if not (placed := [place for place in places if place.names]):
        raise InputError(f"{path} has no class folders. Put each class's images in its own folder.")
    if unplaced := [place.image.name for place in places if not place.names]:
        log.warning("Left out images that lie beside the class folders: %s", some(unplaced))
    _refuse_empty_classes(path, [] if verbatim else empty, placed)
    _note_merges(path, placed)

    folders = {p.names[:end] for p in placed for end in range(1, len(p.names) + 1)}
    names, parents = _names(folders), {folder[:-1] for folder in folders}
    examples = [place for place in placed if place.names not in parents]
    weak = [place for place in placed if place.names in parents]

    def dataset(chosen: list[Place]) -> Dataset:
        labels = [names[place.names] for place in chosen]
        classes = [names[folder] for folder in sorted({place.names for place in chosen})]
        files, sized_like = ([place.image for place in part] for part in (chosen, examples))
        return labelled_images(files, labels, classes, image_size, sized_like, name=str(path))

    data = dataset(examples)
    if any(place.split for place in examples):
        labels, splits = [names[p.names] for p in examples], [p.split or "train" for p in examples]
        data = replace(data, **from_row_splits(labels, splits, data.classes, path))
    return replace(
        data,
        hierarchy=sorted((name, names[f[:-1]]) for f, name in names.items() if len(f) > 1),
        weak=dataset(weak) if weak else None,
    )


def _names(folders: set[Folder]) -> dict[Folder, str]:
    """A folder's own name, or its whole path where two folders share a name."""
    uses = Counter(folder[-1] for folder in folders)
    return {folder: folder[-1] if uses[folder[-1]] == 1 else "/".join(folder) for folder in folders}


def _refuse_empty_classes(path: Path, empty: list[Folder], placed: list[Place]) -> None:
    """An empty folder is a lost class if it lies beside class folders and none has its name."""
    beside, used = set[Folder](), set[str]()
    for parts, names in {(place.image.name.parts[:-1], place.names) for place in placed}:
        beside.update(parts[:depth] for depth, part in enumerate(parts) if _nfc(part) in names)
        used.update(parts)
    if lost := [
        path.joinpath(*folder)
        for folder in empty
        if folder[:-1] in beside
        and not (folder[-1] in used or folder[-1].lower() in SPLIT_NAMES or only_sorts(folder[-1]))
    ]:
        raise InputError(
            f"These class folders hold no images: {some(lost)}. Add some, or remove the folders."
        )


def _note_merges(path: Path, placed: list[Place]) -> None:
    """Only where several folders became one class, since that could be unwanted."""
    classes = {(place.image.name.parent, place.names, place.split) for place in placed}
    uses = Counter((names, split) for _, names, split in classes)
    if merged := sorted(
        f"{f} as {names[-1]}" for f, names, split in classes if uses[names, split] > 1
    ):
        log.info("In %s, took %s.", path, some(merged, 6))


def _nfc(name: str) -> str:
    return unicodedata.normalize("NFC", name)
