"""Labelled examples, as features or as images."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from graphfsl.data.decoding import ImageFit
from graphfsl.data.images import ImageFile
from knowledge.common.errors import InputError, some, unknown_name

SPLITS = ("train", "val", "test")
NO_LABEL = ""
"""The class of examples that have none."""
_VALUES_AT_ONCE = 2**22


@dataclass(frozen=True, eq=False)
class _Fields:
    examples: Any = field(repr=False)
    y: np.ndarray = field(repr=False)
    classes: Sequence[str] = field(repr=False)
    class_split: Sequence[str] | None = field(default=None, repr=False)
    attributes: np.ndarray | None = field(default=None, repr=False)
    attribute_names: Sequence[str] | None = field(default=None, repr=False)
    hierarchy: Sequence[tuple[str, str]] = field(default=(), repr=False)
    paths: Sequence[str] | None = field(default=None, repr=False)
    test: np.ndarray | None = field(default=None, repr=False)
    files: Sequence[ImageFile] | None = field(default=None, repr=False)
    encoder: str | None = None
    image_size: int | None = None
    name: str = "the data"
    source: dict[str, str] | None = None
    weak: "Dataset | None" = field(default=None, repr=False)
    row_split: Sequence[str] | None = field(default=None, repr=False)
    image_fit: ImageFit | None = None


class Dataset(_Fields):
    """Examples with one class each.

    Args:
        x: Features [n, d] or uint8 images [n, height, width, channels]; or a function that
            returns them, which is called once, when they are first needed.
        y: Each example's position in `classes` [n].
        classes: Class names [C].
        class_split: `train`, `val` or `test` for each class [C].
        attributes: Class attributes [C, m], named by `attribute_names` [m].
        hierarchy: (child, parent) pairs over class names and coarser names.
        paths: Where each example came from [n].
        test: True for the held-out rows of seen classes [n].
        weak: Examples whose classes are inner nodes of a hierarchy. No episode draws from them.
        row_split: For weak examples, the split of the class that each one shows, if known [n].
        files: The image files, if the examples are read from some.
        encoder: The encoder that made the features, at `image_size` and by `image_fit`, if known.
        name: What messages call the data.
        source: Arguments of `load_dataset` that read the data again.
    """

    def __init__(
        self, x: ArrayLike | Callable[[], np.ndarray] | None = None, *others: Any, **named: Any
    ) -> None:
        # The field is `examples`, so that copying a data set does not compute `x`.
        examples = named.pop("examples", None)
        super().__init__(examples if x is None else x, *others, **named)
        y, count = np.asarray(self.y), len(self.classes)
        for key in ("classes", "class_split", "row_split"):
            if getattr(self, key) is not None:
                object.__setattr__(self, key, list(map(str, getattr(self, key))))
        if y.ndim != 1 or y.dtype.kind not in "iu" or not len(y):
            raise self._error(f"y must be a list of integers, not {y.dtype} of shape {y.shape}")
        if y.min() < 0 or y.max() >= count:
            raise self._error(
                f"y runs from {y.min()} to {y.max()}, but {count} classes need 0 to {count - 1}"
            )
        object.__setattr__(self, "y", y.astype(np.int64))
        if repeated := [name for name, uses in Counter(self.classes).items() if uses > 1]:
            raise self._error(f"class names must differ, but these repeat: {some(repeated)}")
        lengths = {"class_split": count, "attributes": count, "paths": len(y), "test": len(y)}
        for key, needed in (lengths | {"row_split": len(y)}).items():
            if (values := getattr(self, key)) is not None and len(values) != needed:
                raise self._error(f"{key} has {len(values)} entries and needs {needed}")
        for key in ("class_split", "row_split"):
            if wrong := set(getattr(self, key) or ()) - set(SPLITS):
                raise self._error(f"{key} holds {some(sorted(wrong))}; use train, val or test")

    def _error(self, fault: str) -> InputError:
        return InputError(f"In {self.name}, {fault}.")

    def __getstate__(self) -> dict[str, Any]:
        """For a data loader's workers: the examples themselves, in place of their function."""
        return vars(self) | {"examples": self.x, "x": self.x}

    def __len__(self) -> int:
        return len(self.y)

    @cached_property
    def x(self) -> np.ndarray:
        """float32 features [n, d], or uint8 images [n, height, width, channels]."""
        x = np.asarray(self.examples() if callable(self.examples) else self.examples)
        images = x.ndim == 4 and x.dtype == np.uint8
        if not (images or (x.ndim == 2 and x.dtype.kind in "fiub")) or not x.size:
            raise self._error(
                f"x is {x.dtype} of shape {x.shape}; it must hold numbers [n, d] "
                "or uint8 images [n, height, width, channels]"
            )
        if len(x) != len(self.y):
            raise self._error(f"x has {len(x)} rows and y has {len(self.y)}; they must match")
        if images:
            return x
        x = np.ascontiguousarray(x, dtype=np.float32)
        parts = np.array_split(x, 1 + x.size // _VALUES_AT_ONCE)  # x may be larger than memory
        if len(bad := np.flatnonzero(np.concatenate([~np.isfinite(p).all(1) for p in parts]))):
            raise self._error(
                f"x holds NaN or infinity in row {some(bad)} (the first is of class "
                f"{self.classes[self.y[bad[0]]]!r}); remove or recompute those rows"
            )
        return x

    @property
    def holds_images(self) -> bool:
        return self.files is not None or (self.encoder is None and self.x.ndim == 4)

    @property
    def origin(self) -> dict[str, Any]:
        """How the features were made, as far as that is known."""
        return {key: getattr(self, key) for key in ("encoder", "image_size", "image_fit")}

    @cached_property
    def counts(self) -> np.ndarray:
        """Examples per class [C]."""
        return np.bincount(self.y, minlength=len(self.classes))

    def class_ids(self, split: str = "all") -> np.ndarray:
        """The classes of `train`, `val`, `test` or `all`."""
        if split == "all":
            return np.arange(len(self.classes))
        if split not in SPLITS:
            raise unknown_name("split", split, (*SPLITS, "all"))
        if self.class_split is None:
            return np.arange(0)
        return np.flatnonzero(np.asarray(self.class_split) == split)

    def rows_of(self, class_ids: np.ndarray) -> np.ndarray:
        return np.flatnonzero(np.isin(self.y, class_ids))

    def with_split(self, class_split: Sequence[str]) -> "Dataset":
        return replace(self, examples=lambda: self.x, class_split=list(class_split))

    def relabelled(self, rows: np.ndarray, y: np.ndarray, classes: Sequence[str]) -> "Dataset":
        """These rows as examples of other classes."""
        paths, files = (_pick(values, rows) for values in (self.paths, self.files))
        return Dataset(
            lambda: self.x[rows],
            y,
            classes,
            paths=paths,
            files=files,
            name=self.name,
            **self.origin,
        )

    def subset(self, keep: np.ndarray) -> "Dataset":
        """The rows where `keep` is true, and the classes that still have one."""
        rows = np.flatnonzero(keep)
        kept, y = np.unique(self.y[rows], return_inverse=True)
        by_row = {
            key: _pick(getattr(self, key), rows) for key in ("paths", "files", "test", "row_split")
        }
        by_class = {
            key: _pick(getattr(self, key), kept) for key in ("classes", "class_split", "attributes")
        }
        return replace(self, examples=lambda: self.x[rows], y=y, **by_row, **by_class)


def _pick(values: Any, places: np.ndarray) -> Any:
    if values is None or isinstance(values, np.ndarray):
        return None if values is None else values[places]
    return [values[place] for place in places]
