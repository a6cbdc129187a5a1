"""Encoders turn a `Dataset`'s examples into feature vectors."""

from typing import Any

from torch import nn

from graphfsl.encoders.convolutional import Conv4, ResNet12
from graphfsl.encoders.pixels import Pixels
from knowledge.common.errors import InputError, unknown_name

_IMAGE_ENCODERS: dict[str, Any] = {"conv4": Conv4, "resnet12": ResNet12, "pixels": Pixels}
BUILT_IN_ENCODERS = (*_IMAGE_ENCODERS, "identity")


def make_encoder(name: str, example_shape: tuple[int, ...]) -> tuple[nn.Module, int]:
    """The encoder for examples of this shape, and the width of its output."""
    if name not in BUILT_IN_ENCODERS:
        raise unknown_name("encoder", name, BUILT_IN_ENCODERS)
    if len(example_shape) == 1:
        if name != "identity":
            raise InputError(f"{name} takes images, and these are features. Omit `encoder`.")
        return nn.Identity(), example_shape[0]
    if name == "identity":
        raise InputError(f"Images need an encoder. Choose from: {', '.join(_IMAGE_ENCODERS)}.")
    encoder = _IMAGE_ENCODERS[name](*example_shape)
    return encoder, encoder.out_channels
