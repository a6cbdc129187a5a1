"""Tensor routines whose best form depends on the device. They know nothing of episodes."""

from graphfsl.kernels.affine import products, squared_distances, squared_norms
from graphfsl.kernels.devices import (
    Device,
    capacity,
    constant,
    full_precision,
    groups,
    upload,
    widen,
)
