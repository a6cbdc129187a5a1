"""Raw pixels, as input to a network and as the simplest features."""

from torch import Tensor, nn


def to_maps(images: Tensor) -> Tensor:
    """uint8 [n, height, width, channels] to floats [n, channels, height, width].

    Each image loses its mean, so that a drawing's plain background matches zero padding. The
    memory stays channels-last, which convolution and pooling run fastest on.
    """
    maps = images / 255
    return (maps - maps.mean((1, 2, 3), keepdim=True)).permute(0, 3, 1, 2)


class Pixels(nn.Module):
    """Each image's pixels as one vector."""

    def __init__(self, height: int, width: int, channels: int) -> None:
        super().__init__()
        self.out_channels = height * width * channels

    def forward(self, images: Tensor) -> Tensor:
        return to_maps(images).flatten(1)
