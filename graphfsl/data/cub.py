"""Caltech-UCSD Birds-200-2011 (Wah, Branson, Welinder, Perona and Belongie, 2011)."""

from pathlib import Path

import numpy as np

from graphfsl.data.dataset import Dataset
from graphfsl.data.image_sets import labelled_images
from graphfsl.data.images import image_at
from knowledge.attributes import Attributes
from knowledge.common.download import Download
from knowledge.common.errors import reading
from knowledge.common.text import read_text

ARCHIVE = Download(
    "https://data.caltech.edu/records/65de6-vp158/files/CUB_200_2011.tgz",
    "md5:97eceeb196236b17998738112f37df78",
    megabytes=1150,
)
_REMEDY = "Give CUB-200-2011 as it is distributed."
_SPLIT_CYCLE = ("train", "val", "train", "test")  # that of Chen et al., ICLR 2019


def read_cub(root: Path | None, image_size: int | None) -> Dataset:
    folder = ARCHIVE.unpacked("CUB_200_2011", "image_class_labels.txt", root, _REMEDY)

    def by_id(name: str) -> dict[str, str]:
        with reading(folder / name, _REMEDY):
            lines = filter(str.strip, read_text(folder / name).splitlines())
            return dict(line.strip().split(maxsplit=1) for line in lines)

    names, paths = by_id("classes.txt"), by_id("images.txt")
    class_of, is_training = by_id("image_class_labels.txt"), by_id("train_test_split.txt")
    with reading(f"an id in the lists of {folder}", _REMEDY):
        labels = [names[class_of[image]] for image in paths]
        test = np.array([is_training[image] == "0" for image in paths])
    classes, matrix = (
        list(names.values()),
        folder / "attributes/class_attribute_labels_continuous.txt",
    )
    with reading(matrix, _REMEDY):
        attributes = Attributes(classes, np.loadtxt(matrix, ndmin=2), str(matrix)).values
    files = [image_at(folder / "images" / path) for path in paths.values()]
    split = [_SPLIT_CYCLE[number % 4] for number in range(len(classes))]
    more = {"class_split": split, "attributes": attributes, "test": test, "name": "cub"}
    return labelled_images(files, labels, classes, image_size, (), **more)
