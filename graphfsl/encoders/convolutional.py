"""The two networks that few-shot papers train from scratch."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphfsl.encoders.pixels import to_maps


def _convolution(in_channels: int, out_channels: int, size: int = 3) -> nn.Conv2d:
    layer = nn.Conv2d(in_channels, out_channels, size, padding=size // 2, bias=False)
    layer.weight.data = layer.weight.data.to(memory_format=torch.channels_last)
    return layer


class Conv4(nn.Module):
    """Four 64-channel convolutions and a linear map (Vinyals et al., 2016).

    Each block pools before its batch norm, which then has a quarter of the values to handle.
    Pooling stops once the map is under 6 pixels wide. The output has 64 channels for images of
    up to 32 pixels, and 128 for larger ones.
    """

    def __init__(self, height: int, width: int, channels: int) -> None:
        super().__init__()
        self.out_channels = 64 if max(height, width) <= 32 else 128
        self.layers = nn.Sequential()
        for in_channels in (channels, 64, 64, 64):
            self.layers.append(_convolution(in_channels, 64))
            if min(height, width) >= 6:
                self.layers.append(nn.MaxPool2d(2))
                height, width = height // 2, width // 2
            self.layers.extend([nn.BatchNorm2d(64), nn.ReLU(inplace=True)])
        project = nn.Linear(64 * height * width, self.out_channels, bias=False)
        self.layers.extend([nn.Flatten(), project, nn.BatchNorm1d(self.out_channels)])

    def forward(self, images: Tensor) -> Tensor:
        return self.layers(to_maps(images))


class _ResidualBlock(nn.Module):
    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.body = nn.Sequential()
        for width in (in_channels, out_channels, out_channels):
            if len(self.body):
                self.body.append(nn.LeakyReLU(0.1, inplace=True))
            self.body.extend([_convolution(width, out_channels), nn.BatchNorm2d(out_channels)])
        self.shortcut = nn.Sequential(
            _convolution(in_channels, out_channels, 1), nn.BatchNorm2d(out_channels)
        )

    def forward(self, x: Tensor) -> Tensor:
        return F.leaky_relu(F.max_pool2d(self.body(x) + self.shortcut(x), 2, ceil_mode=True), 0.1)


class ResNet12(nn.Module):
    """Residual blocks of 64, 160, 320 and 640 channels, then a spatial mean (Lee et al., 2019)."""

    out_channels = 640

    def __init__(self, height: int, width: int, channels: int) -> None:
        super().__init__()
        widths = (channels, 64, 160, 320, self.out_channels)
        self.blocks = nn.Sequential(*(_ResidualBlock(a, b) for a, b in pairwise(widths)))

    def forward(self, images: Tensor) -> Tensor:
        return self.blocks(to_maps(images)).mean((2, 3))
