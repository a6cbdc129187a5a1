"""Feature files: `.npz` archives of plain arrays."""

from pathlib import Path

import numpy as np

from graphfsl.data.dataset import Dataset
from knowledge.common.errors import InputError, reading, some

FORMAT_VERSION = 1
_REMEDY = "Save it with numpy.savez, with names as string arrays and no Python objects."


def read_features(path: Path) -> Dataset:
    def read(key: str) -> np.ndarray:
        with reading(f"{key} in {path}", _REMEDY), np.load(path, allow_pickle=False) as archive:
            return archive[key]

    def texts(key: str) -> list[str]:
        return read(key).ravel().astype(str).tolist()

    with reading(path, _REMEDY), path.open("rb") as file:
        keys = set(np.lib.npyio.NpzFile(file).files)
    if missing := [key for key in ("x", "y", "classes") if key not in keys]:
        raise InputError(
            f"{path} lacks {some(missing)}. A feature file holds x [n, d], y [n] and "
            f"classes [C]; this one holds {some(sorted(keys), 10) or 'nothing'}."
        )
    with reading(path, _REMEDY):
        if "format_version" in keys and int(read("format_version")) > FORMAT_VERSION:
            raise InputError(f"{path} was written by a newer graphfsl. Upgrade to read it.")
        split = (
            [name.strip().lower() for name in texts("class_split")]
            if "class_split" in keys
            else None
        )
        return Dataset(
            examples=lambda: read("x"),
            y=read("y"),
            classes=texts("classes"),
            class_split=split,
            attributes=read("attributes") if "attributes" in keys else None,
            attribute_names=texts("attribute_names") if "attribute_names" in keys else None,
            paths=texts("paths") if "paths" in keys else None,
            test=read("test").astype(bool) if "test" in keys else None,
            name=str(path),
        )
