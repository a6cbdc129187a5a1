"""From what a user calls DATA to a `Dataset`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from graphfsl.data import image_table
from graphfsl.data.awa import read_awa2
from graphfsl.data.cifar import read_cifar_fs, read_fc100
from graphfsl.data.cub import read_cub
from graphfsl.data.dataset import NO_LABEL, Dataset
from graphfsl.data.features import read_features
from graphfsl.data.folders import read_folders
from graphfsl.data.glyphs import make_glyphs
from graphfsl.data.omniglot import read_omniglot
from graphfsl.data.xlsa import FEATURES_FILE, SPLITS_FILE, read_xlsa
from knowledge.common.errors import InputError, log, unknown_name
from knowledge.tables import Table

BUILT_IN: dict[str, Callable[[Path | None, int | None], Dataset]] = {
    "glyphs": lambda root, image_size: make_glyphs(image_size),
    "omniglot": read_omniglot,
    "cifar-fs": read_cifar_fs,
    "fc100": read_fc100,
    "mini-imagenet": image_table.read_mini_imagenet,
    "cub": read_cub,
    "awa2": read_awa2,
}
_RESERVED = ("glyphs", "omniglot")  # the others are also likely names for a user's own folder


def load_dataset(
    data: str | Path | Dataset = "glyphs",
    *,
    root: str | Path | None = None,
    image_size: int | None = None,
    columns: str | Sequence[str] | None = None,
) -> Dataset:
    """Read a built-in name, class folders or their zip, a feature file, a table or xlsa17 files.

    Args:
        data: The name or path. Write `./glyphs` for a folder of that name.
        root: The folder that holds a built-in's files, or that a table's paths start from.
        image_size: The side of the square that images are scaled to.
        columns: A table's path and label columns, by name or number, if they are not found.
    """
    if isinstance(data, Dataset):
        return data
    return labelled_rows(read_dataset(data, root, image_size, columns))


def labelled_rows(data: Dataset) -> Dataset:
    if data.files is None or NO_LABEL not in data.classes:
        return data
    if not (keep := data.y != data.classes.index(NO_LABEL)).any():
        raise InputError(f"No row of {data.name} has a label. Label some.")
    log.info("Left out %d rows of %s that have no label.", (~keep).sum(), data.name)
    return data.subset(keep)


def read_dataset(
    data: str | Path,
    root: str | Path | None = None,
    image_size: int | None = None,
    columns: str | Sequence[str] | None = None,
) -> Dataset:
    """As `load_dataset`, but a table's unlabelled rows stay, as the class `NO_LABEL`."""
    if image_size is not None and not 8 <= image_size <= 1024:
        raise InputError(f"`image_size` must be from 8 to 1024, not {image_size}.")
    path, folder = Path(data), None if root is None else Path(root).resolve()
    is_own_folder = path.is_dir() and not folder and data not in _RESERVED
    if isinstance(data, str) and data in BUILT_IN and not is_own_folder:
        return _built_in(data, folder, image_size)

    if not path.exists():
        if str(data).replace("-", "").isalnum():
            raise unknown_name("file, folder or built-in data set", str(data), BUILT_IN)
        raise InputError(f"{path} does not exist. Check the path.")
    if path.name in (SPLITS_FILE, FEATURES_FILE):
        path = path.parent
    source, suffix = {"data": str(path.resolve())}, path.suffix.lower() if path.is_file() else ""
    if suffix in image_table.SUFFIXES:
        pair = column_pair(columns)
        source |= {"root": str(folder)} if folder else {}
        source |= {"columns": ",".join(pair)} if pair else {}
        found = image_table.read_image_table(Table(path), folder, image_size, pair)
    elif holds_folders(path):
        found = read_folders(path, image_size)
    else:
        found = read_features(path) if suffix == ".npz" else read_xlsa(path)
    return replace(found, source=source)


def load_source(source: Mapping[str, str], image_size: int | None = None) -> Dataset:
    """A `Dataset.source` again. Its paths are absolute, so a bare name is never a folder."""
    name, root = source["data"], source.get("root")
    if name in BUILT_IN:
        return _built_in(name, Path(root).resolve() if root else None, image_size)
    if not Path(name).exists():
        raise InputError(f"The run's data, {name}, is no longer there. Give its new path.")
    if source.get("folders") == "verbatim":
        recorded = {key: source[key] for key in ("data", "folders")}
        return replace(read_folders(Path(name), image_size, verbatim=True), source=recorded)
    return load_dataset(name, root=root, image_size=image_size, columns=source.get("columns"))


def holds_folders(path: Path) -> bool:
    """Whether it is to be read as a folder per class."""
    is_file = path.suffix.lower() in (*image_table.SUFFIXES, ".npz") and not path.is_dir()
    return not (is_file or (path / SPLITS_FILE).exists() or (path / FEATURES_FILE).exists())


def column_pair(columns: str | Sequence[str] | None) -> list[str] | None:
    if columns is None:
        return None
    pair = columns.split(",") if isinstance(columns, str) else columns
    if len(pair) != 2:
        raise InputError(f"`columns` takes two, as in PATH,LABEL, and not {columns!r}.")
    return [str(name).strip() for name in pair]


def _built_in(name: str, root: Path | None, image_size: int | None) -> Dataset:
    source = {"data": name} | ({"root": str(root)} if root and name != "glyphs" else {})
    return replace(BUILT_IN[name](root, image_size), source=source)
