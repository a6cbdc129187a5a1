"""Feature files: `.npz` archives of plain arrays."""

from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import get_args

import numpy as np

from graphfsl.data.arrays import read_array
from graphfsl.data.dataset import NO_LABEL, Dataset
from graphfsl.data.decoding import ImageFit
from knowledge.common.archives import open_zip
from knowledge.common.errors import InputError, reading, some
from knowledge.common.files import refuse_newer, refuse_unwritable, replacing

FORMAT_VERSION = 2
_REMEDY = "Save it with numpy.savez, with names as string arrays and no Python objects."


def read_features(path: Path, *, labelled: bool = True) -> Dataset:
    """Unless `labelled`, only `x` is needed, and all rows get one nameless class."""

    def read(key: str) -> np.ndarray:
        with reading(f"{key} in {path}", _REMEDY):
            return read_array(path, key)

    def texts(key: str) -> list[str]:
        return read(key).ravel().astype(str).tolist()

    def splits(key: str) -> list[str] | None:
        return [name.strip().lower() for name in texts(key)] if key in keys else None

    with reading(path, _REMEDY), open_zip(path) as archive:
        keys = {name.removesuffix(".npy") for name in archive.namelist()}
    if missing := [
        key for key in ("x", "y", "classes") if key not in keys and (labelled or key == "x")
    ]:
        raise InputError(
            f"{path} lacks {some(missing)}. A feature file holds x [n, d], y [n] and "
            f"classes [C]; this one holds {some(sorted(keys), 10) or 'nothing'}."
        )
    with reading(path, _REMEDY):
        if "format_version" in keys:
            refuse_newer(path, int(read("format_version")), FORMAT_VERSION)
        if not labelled:
            keys &= {"paths", "encoder", "image_size", "image_fit"}
        fit = "crop" if "encoder" in keys else None  # all that format version 1 did
        if "image_fit" in keys and (fit := str(read("image_fit"))) not in get_args(ImageFit):
            raise ValueError(f"image_fit is {fit!r}, and must be whole or crop")
        examples = cache(lambda: read("x"))
        data = Dataset(
            examples=examples,
            y=read("y") if labelled else np.zeros(len(examples()), int),
            classes=texts("classes") if labelled else [NO_LABEL],
            class_split=splits("class_split"),
            attributes=read("attributes") if "attributes" in keys else None,
            attribute_names=texts("attribute_names") if "attribute_names" in keys else None,
            hierarchy=[(a, b) for a, b in read("hierarchy").tolist()]
            if "hierarchy" in keys
            else (),
            paths=texts("paths") if "paths" in keys else None,
            test=read("test").astype(bool) if "test" in keys else None,
            encoder=str(read("encoder")) if "encoder" in keys else None,
            image_size=int(read("image_size")) if "image_size" in keys else None,
            image_fit=fit,
            name=str(path),
        )
        if not keys & {"weak_x", "weak_y", "weak_classes"}:
            return data
        weak = Dataset(
            lambda: read("weak_x"),
            read("weak_y"),
            texts("weak_classes"),
            row_split=splits("weak_split"),
            name=f"the weak examples of {path}",
            **data.origin,
        )
        return replace(data, weak=weak)


def refuse_to_overwrite(path: Path) -> None:
    if path.suffix != ".npz":
        raise InputError(f"A feature file's name must end in .npz, and {path} does not.")
    refuse_unwritable(path)
    if path.exists():
        with reading(path, "Choose another `out`."), np.load(path) as earlier:
            if "encoder" not in earlier:
                raise InputError(
                    f"{path} exists and was not written by embed. Choose another `out`."
                )


def write_features(data: Dataset, path: Path) -> None:
    keys = ("x", "y", "classes", "class_split", "attributes", "attribute_names", "paths", "test")
    values = {key: getattr(data, key) for key in keys} | data.origin
    if weak := data.weak:
        values |= {"weak_x": weak.x, "weak_y": weak.y, "weak_classes": weak.classes}
        values["weak_split"] = weak.row_split
    arrays = {key: np.asarray(value) for key, value in values.items() if value is not None}
    if data.hierarchy:
        arrays["hierarchy"] = np.array(data.hierarchy)
    with replacing(path) as scratch:
        np.savez(scratch, allow_pickle=False, format_version=FORMAT_VERSION, **arrays)
