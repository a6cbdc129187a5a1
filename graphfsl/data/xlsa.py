"""The xlsa17 folders of Xian, Lampert, Schiele and Akata (https://arxiv.org/abs/1707.00600)."""

from pathlib import Path

import numpy as np

from graphfsl.data.dataset import Dataset
from knowledge.common.errors import InputError, log, reading, some

SPLITS_FILE, FEATURES_FILE = "att_splits.mat", "res101.mat"
_PARTS = ("trainval_loc", "test_seen_loc", "test_unseen_loc")
_REMEDY = f"An xlsa17 folder holds {SPLITS_FILE} and {FEATURES_FILE}, as distributed."


def read_xlsa(folder: Path) -> Dataset:
    """The proposed split. Classes with rows in `val_loc` are the validation classes."""
    from scipy.io import loadmat

    path, features_path = folder / SPLITS_FILE, folder / FEATURES_FILE
    with reading(features_path, _REMEDY), features_path.open("rb") as file:
        labels = loadmat(file, variable_names=["labels"])["labels"]
    with reading(path, _REMEDY):
        cells = loadmat(path)
        attributes = cells["att"].T
        y = _from_one(labels, len(attributes), f"labels in {features_path}")
        optional = [key for key in ("train_loc", "val_loc") if key in cells]
        rows = {
            key: _from_one(cells[key], len(y), f"{key} in {path}") for key in (*_PARTS, *optional)
        }
        names = [f"class {number + 1}" for number in range(len(attributes))]
        if "allclasses_names" in cells:
            names = [str(np.ravel(cell)[0]).strip() for cell in cells["allclasses_names"].ravel()]

    uses = np.bincount(np.concatenate([rows[key] for key in _PARTS]), minlength=len(y))
    if len(wrong := np.flatnonzero(uses != 1)):
        raise InputError(
            f"In {path}, {some(_PARTS)} must list each of the {len(y)} images once, and do not for "
            f"image {some(wrong + 1)}. Use the two files of one download."
        )
    training, unseen = rows["trainval_loc"], np.unique(y[rows["test_unseen_loc"]])
    if len(both := np.intersect1d(unseen, y[np.r_[training, rows["test_seen_loc"]]])):
        listed = some(names[class_id] for class_id in both)
        raise InputError(f"In {path}, these classes are both seen and unseen: {listed}. {_REMEDY}")
    if leaked := sum(len(np.setdiff1d(rows[key], training)) for key in optional):
        log.warning(
            "%s lists %d test images in train_loc or val_loc. They are not trained on.",
            path,
            leaked,
        )
    split = np.full(len(attributes), "train")
    split[y[np.intersect1d(rows.get("val_loc", training[:0]), training)]] = "val"
    split[unseen] = "test"

    def features() -> np.ndarray:
        with reading(features_path, _REMEDY):
            return loadmat(features_path, variable_names=["features"])["features"].T

    test = ~np.isin(np.arange(len(y)), training)
    return Dataset(features, y, names, split.tolist(), attributes, test=test, name=str(folder))


def _from_one(numbers: np.ndarray, count: int, where: str) -> np.ndarray:
    """MATLAB's positions as NumPy's."""
    numbers = numbers.ravel()
    if len(bad := numbers[(numbers < 1) | (numbers > count) | (numbers % 1 != 0)]):
        raise InputError(f"{where} must run from 1 to {count}, but holds {some(bad)}. {_REMEDY}")
    return numbers.astype(np.int64) - 1
