"""Features or image paths, as the estimator accepts them."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from graphfsl.data import Dataset, image_table
from graphfsl.data.dataset import NO_LABEL
from graphfsl.data.features import read_features
from graphfsl.data.image_finder import has_image_suffix
from graphfsl.data.image_sets import LARGEST_DEFAULT_SIZE, labelled_images
from graphfsl.data.images import ImageFile, image_at, list_images
from graphfsl.data.sources import read_dataset
from knowledge.common.errors import InputError


def data_sets(x: Any) -> list[Dataset]:
    """The data sets that `x` is, names or lists, with their unlabelled rows; or else none."""
    items = list(x) if isinstance(x, list | tuple) else [x]
    if isinstance(x, str | Path | Dataset) or any(isinstance(item, Dataset) for item in items):
        return [item if isinstance(item, Dataset) else read_dataset(item) for item in items]
    return []


def image_files(x: Any) -> list[ImageFile] | None:
    """The images, if `x` is a flat list of paths."""
    items = x if isinstance(x, Sequence) or getattr(x, "ndim", 0) == 1 else ()
    if not len(items) or not all(isinstance(item, str | PathLike) for item in items):
        return None
    return [image_at(Path(item)) for item in items]


def unlabelled(examples: list[ImageFile] | np.ndarray) -> Dataset:
    """A data set of one nameless class."""
    if isinstance(examples, np.ndarray):
        return Dataset(examples, np.zeros(len(examples), int), [NO_LABEL], name="X")
    labels = [NO_LABEL] * len(examples)
    return labelled_images(examples, labels, [NO_LABEL], LARGEST_DEFAULT_SIZE, name="the images")


def as_queries(x: Any) -> Dataset:
    """A data set, a path, a list of image paths or a matrix of features."""
    if isinstance(x, Dataset):
        return x
    if isinstance(x, str | Path):
        return find_examples([x])
    return unlabelled(image_files(x) or np.asarray(x))


def find_examples(
    paths: Sequence[str | Path], root: Path | None = None, column: str | None = None
) -> Dataset:
    """Image files, the images in folders, zips and tables, or the rows of one feature file.

    A table's paths start from `root`, and are in `column` if it has that.
    """
    files = []
    for path in map(Path, paths):
        if path.suffix.lower() == ".npz":
            if len(paths) > 1:
                raise InputError(f"Give the feature file {path} on its own, without other queries.")
            return read_features(path, labelled=False)
        if path.suffix.lower() in image_table.SUFFIXES:
            files += image_table.listed_images(path, root, column)
        elif not (path.is_symlink() or path.exists() or has_image_suffix(path.name)):
            raise InputError(f"{path} does not exist. Check the path.")
        elif not (path.is_dir() or path.suffix.lower() == ".zip"):
            files.append(image_at(path))
        elif found := list_images(path):
            files += found
        else:
            raise InputError(f"{path} holds no images. Check the path.")
    return unlabelled(files)
