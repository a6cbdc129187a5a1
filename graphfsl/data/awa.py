"""Animals with Attributes 2 (Xian, Lampert, Schiele and Akata, 2018)."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from graphfsl.data.dataset import Dataset
from graphfsl.data.folders import read_folders
from knowledge.attributes import read_attributes
from knowledge.class_list import read_numbered_lines
from knowledge.common.errors import InputError
from knowledge.names import NameIndex

ADDRESS = "https://cvml.ista.ac.at/AwA2/AwA2-data.zip"


def read_awa2(root: Path | None, image_size: int | None) -> Dataset:
    """With the split in its own `testclasses.txt`, which has no validation classes."""
    places = (root, root / "Animals_with_Attributes2") if root else ()
    folder = next((place for place in places if (place / "JPEGImages").is_dir()), None)
    if folder is None:
        raise InputError(f"Unpack {ADDRESS}, and give the folder with JPEGImages as `root`.")
    data, unseen = read_folders(folder / "JPEGImages", image_size), folder / "testclasses.txt"
    split = np.full(len(data.classes), "train")
    split[NameIndex(data.classes).join(read_numbered_lines(unseen), data.name)] = "test"
    attributes = read_attributes(folder).of(data.classes)
    names = read_numbered_lines(folder / "predicates.txt")
    return replace(
        data, class_split=split.tolist(), attributes=attributes, attribute_names=names, name="awa2"
    )
