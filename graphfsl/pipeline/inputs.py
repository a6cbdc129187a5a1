"""Bringing any data into the form that a model takes."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from lightning_fabric import Fabric

from graphfsl.data import Dataset, load_dataset
from graphfsl.data.decoding import ImageFit
from graphfsl.data.images import decode_images
from graphfsl.data.sources import load_source
from graphfsl.encoders import BUILT_IN_ENCODERS
from graphfsl.encoders.embedding import embedded
from graphfsl.encoders.pretrained import (
    DEFAULT_ENCODER,
    EncoderLike,
    ImageEncoder,
    as_image_encoder,
    recorded_name,
)
from knowledge.common.errors import InputError, log, unknown_name

DataLike = Dataset | str | Path


@dataclass
class Inputs:
    """How a model's examples are made.

    Args:
        encoder: The model's own encoder: `identity`, or one of the built-in image encoders.
        pretrained: With `identity`, the frozen encoder that turns images into its features.
        image_size: The side of images, for whichever of the two takes them.
        image_fit: How images are brought to that size. Both are None until some data settles them.
    """

    encoder: str
    pretrained: EncoderLike | None
    image_size: int | None
    fabric: Fabric
    image_fit: ImageFit | None = None

    @staticmethod
    def choose(
        data: Dataset,
        encoder: EncoderLike | None,
        image_size: int | None,
        fabric: Fabric,
        trains_encoder: bool = False,
        others: Iterable[DataLike | None] = (),
    ) -> "Inputs":
        """Unless one is trained, the default `encoder` is DINOv2, or pixels for drawings.

        Images are embedded like the features among `others`, since those cannot be made again.
        """
        made = next(filter(None, map(_recorded_features, others)), None)
        if made and data.holds_images and not (encoder is None and trains_encoder):
            inputs = Inputs("identity", encoder or made.encoder, image_size, fabric)
            if inputs.name == made.encoder:
                inputs.adapt(made)
                log.info("Embedding the images as %s was: %s.", made.name, _describe(**made.origin))
                return inputs
        if encoder is None and not data.holds_images:
            return Inputs("identity", data.encoder, image_size, fabric)
        if encoder is None:
            encoder = "conv4" if trains_encoder else DEFAULT_ENCODER if data.files else "pixels"
        if isinstance(encoder, str) and "/" not in encoder and not Path(encoder).is_dir():
            if encoder not in BUILT_IN_ENCODERS:
                raise unknown_name("encoder", encoder, [*BUILT_IN_ENCODERS, DEFAULT_ENCODER])
            return Inputs(encoder, None, image_size, fabric)
        return Inputs("identity", encoder, image_size, fabric)

    def confirm(self, encoder: EncoderLike | None, image_size: int | None) -> None:
        """A trained model's `encoder` may only be brought again, as a torch module must."""
        recorded = self.name
        if encoder is not None and encoder not in (self.encoder, recorded):
            self.pretrained = encoder
            if self.encoder != "identity" or recorded not in (None, self.name):
                own = recorded or self.encoder
                raise InputError(
                    f"This model's encoder is {own}. Give that one as `encoder`, or none."
                )
        if image_size and self.image_size not in (None, image_size):
            raise InputError(f"This run's image size is {self.image_size}. Omit `image_size`.")
        self.image_size = self.image_size or image_size

    @cached_property
    def frozen(self) -> ImageEncoder:
        if self.pretrained is None:
            raise InputError(
                "The model takes features from an encoder that is not recorded, so it cannot take "
                "images. Name that encoder with `encoder`."
            )
        return as_image_encoder(self.pretrained, self.image_size, self.image_fit or "whole")

    @property
    def name(self) -> str | None:
        """The frozen encoder's name, without fetching a named model."""
        if self.pretrained is None or isinstance(self.pretrained, str):
            return self.pretrained and recorded_name(self.pretrained)
        return as_image_encoder(self.pretrained).name

    @property
    def _own_size(self) -> int | None:
        """The size to read images at, if the model takes them as they are."""
        return None if self.encoder == "identity" else self.image_size

    def load(self, data: DataLike, root: str | Path | None = None) -> Dataset:
        return self.adapt(load_dataset(data, root=root, image_size=self._own_size))

    def adapt(self, data: Dataset) -> Dataset:
        """Embed images if the model takes features, and refuse features made in another way."""
        if self.encoder != "identity":
            self.image_fit = self.image_fit or "whole"
            if not (data.files and self.image_size):
                return data
            decode = partial(decode_images, data.files, self.image_size, "RGB", self.image_fit)
            return replace(data, examples=decode, weak=data.weak and self.adapt(data.weak))
        if data.holds_images:
            self.image_size, self.image_fit = self.frozen.image_size, self.frozen.image_fit
            return embedded(data, self.frozen, self.fabric)
        # The first data that records how it was made binds the rest.
        if self.image_size is None or self.image_fit is None:
            self.image_fit = data.image_fit or self.image_fit
        self.pretrained = data.encoder if self.pretrained is None else self.pretrained
        self.image_size = self.image_size or data.image_size
        own = {"encoder": data.encoder and self.name, "image_size": self.image_size}
        own["image_fit"] = self.image_fit
        if data.encoder and any(value not in (None, own[k]) for k, value in data.origin.items()):
            raise InputError(
                f"{data.name} was embedded by {_describe(**data.origin)}, but the model takes "
                f"{_describe(**own)}. Embed it again, or give the images themselves."
            )
        return data

    def reload(
        self, source: dict[str, str] | None, data: DataLike | None, root: str | Path | None
    ) -> Dataset:
        """`data`, or else what a run recorded as its `source`."""
        return self.adapt(reread(source, data, root, self._own_size))


def reread(
    source: dict[str, str] | None,
    data: DataLike | None,
    root: str | Path | None,
    image_size: int | None,
) -> Dataset:
    spellings = (data, str(Path(data).resolve())) if isinstance(data, str | Path) else ()
    if source is not None and (data is None or source["data"] in spellings):
        return load_source(source | ({"root": str(root)} if root else {}), image_size)
    if data is None:
        raise InputError("This run was trained on data from memory. Give the data again.")
    return load_dataset(data, root=root, image_size=image_size)


def _recorded_features(data: DataLike | None) -> Dataset | None:
    if isinstance(data, str | Path) and Path(data).suffix.lower() == ".npz":
        data = load_dataset(data)
    return data if isinstance(data, Dataset) and data.encoder else None


def _describe(encoder: Any, image_size: Any, image_fit: Any) -> str:
    view = {"crop": ", cropped to their centre", "whole": ", whole"}.get(image_fit, "")
    return f"{encoder}, with images of {image_size} pixels{view}"
