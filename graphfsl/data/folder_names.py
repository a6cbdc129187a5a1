"""What a folder's name says about its job, where that is not to name a class."""

import re
from collections.abc import Collection

SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_SYSTEM = {
    *("#recycle", "#snapshot", "$recycle.bin", "@eadir", "@recently-snapshot", "@recycle"),
    *("@__thumb", "__macosx", "__pycache__", "desktop.ini", "lost+found", "thumbs.db"),
    "system volume information",
}
_THUMBNAILS = {"thumb", "thumbs", "thumbnail", "thumbnails", "preview", "previews"}
_SORTING_WORDS = {
    *("image", "img", "photo", "picture", "pic", "file", "data", "dataset", "frame", "scan"),
    *("jpg", "jpeg", "png", "heic", "tif", "tiff", "raw", "rgb", "original", "edit", "edited"),
    *("crop", "cropped", "resized", "processed", "export", "exported", "copy", "backup"),
    *("dcim", "camera", "cam", "roll", "download", "import", "upload", "old", "new", "more"),
    *("extra", "folder", "untitled", "batch", "part", "set", "session", "shard", "day", "all"),
}
# Alone, these can be what photos show: a camera, a scene by day, a new car.
_ALSO_THINGS = {"camera", "cam", "roll", "folder", "frame", "file", "crop", "day", "old", "new"}
_DATE_OR_CAMERA = re.compile(
    r"(19|20)\d\d(\d{4}|[-_. ]\d\d\b.*|[-_]\d\d_.*)?|\d{3}[A-Z_][A-Z\d_]{4}"
)


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name.lower() in _SYSTEM


def holds_thumbnails(name: str) -> bool:
    return " ".join(_words(name)) in _THUMBNAILS


def only_sorts(name: str) -> bool:
    """Such as `images`, `edited`, `batch 2`, `2024-05-01` or a camera's `100CANON`."""
    return may_sort(name) and name.lower() not in _ALSO_THINGS


def may_sort(name: str) -> bool:
    if _DATE_OR_CAMERA.fullmatch(name) or holds_thumbnails(name):
        return True
    words = [word if word in _SORTING_WORDS else word.removesuffix("s") for word in _words(name)]
    return bool(words) and _SORTING_WORDS.issuperset(words)


def splits_named(names: Collection[str]) -> dict[str, str]:
    """Each folder's split, if all are splits: `Train` and `test`, or `seg_train`, `seg_val`."""
    if all(name.lower() in SPLIT_NAMES for name in names):
        return {name: SPLIT_NAMES[name.lower()] for name in names}
    found, rests = {}, set()
    for name in names:
        words = _words(name)
        if len(marks := [word for word in words if word in SPLIT_NAMES]) != 1:
            return {}
        found[name] = SPLIT_NAMES[marks[0]]
        rests.add(tuple(word for word in words if word not in SPLIT_NAMES))
    return found if len(rests) == 1 and len(set(found.values())) > 1 else {}


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[^\W\d_][^\W\d_A-Z]*", name)]
