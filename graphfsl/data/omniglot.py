"""Omniglot (Lake, Salakhutdinov and Tenenbaum, 2015), split as by Vinyals et al. (2016)."""

from pathlib import Path

import numpy as np

from graphfsl.data.dataset import Dataset
from graphfsl.data.images import decode_images, list_images
from knowledge.common.download import Download
from knowledge.common.errors import InputError

_UPSTREAM = "https://raw.githubusercontent.com/brendenlake/omniglot/master/python"
ARCHIVES = (
    Download(f"{_UPSTREAM}/images_background.zip", "md5:68d2efa1b9178cc56df9314c21c6e718", 10),
    Download(f"{_UPSTREAM}/images_evaluation.zip", "md5:6b91aef0f799c5bb55b94e3f2daec811", 7),
)
_ANGLES = (0, 90, 180, 270)
_VAL = {"Armenian", "Bengali", "Early_Aramaic", "Hebrew", "Mkhedruli_(Georgian)"}
_TEST = {
    *("Kannada", "Keble", "Malayalam", "Manipuri", "Mongolian", "Old_Church_Slavonic_(Cyrillic)"),
    *("Oriya", "Sylheti", "Syriac_(Serto)", "Tengwar", "Tibetan", "ULOG"),
    *(f"Gurmukhi/character{number}" for number in range(42, 46)),
}


def read_omniglot(root: Path | None = None, image_size: int | None = None) -> Dataset:
    """Each quarter turn of a character is a class, in the same split as the character."""
    files = [file for archive in ARCHIVES for file in list_images(_locate(archive, root))]
    characters, y = np.unique(["/".join(f.name.parts[-3:-1]) for f in files], return_inverse=True)

    def decode() -> np.ndarray:
        upright = decode_images(files, image_size or 28, "L")
        return np.concatenate([np.rot90(upright, angle // 90, (1, 2)) for angle in _ANGLES])

    classes = [f"{character}/rot{angle:03}" for angle in _ANGLES for character in characters]
    nested = [*classes, *characters.tolist()]
    return Dataset(
        examples=decode,
        y=np.concatenate([y + turn * len(characters) for turn in range(len(_ANGLES))]),
        classes=classes,
        class_split=[_split(character) for character in characters] * len(_ANGLES),
        hierarchy=[(name, name.rpartition("/")[0]) for name in nested],
        name="omniglot",
    )


def _split(character: str) -> str:
    names = {character, character.partition("/")[0]}
    return "test" if names & _TEST else "val" if names & _VAL else "train"


def _locate(archive: Download, root: Path | None) -> Path:
    if root is None:
        return archive.fetch()
    for path in (root / archive.name, (root / archive.name).with_suffix("")):
        if path.exists():
            return path
    raise InputError(f"{root} lacks {archive.name}. Put it there, or omit `root` to download it.")
