"""Devices and precision, through Lightning Fabric."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from lightning_fabric import Fabric

from graphfsl.data.keyed import keyed_bits
from knowledge.common.errors import InputError, unknown_name

PRECISIONS = ("auto", "32", "bf16")


def has_bfloat16(device_type: str) -> bool:
    """Whether the hardware computes in bfloat16. Emulating it is several times slower."""
    if device_type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device_type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def make_fabric(device: str = "auto", precision: str = "auto") -> Fabric:
    if precision not in PRECISIONS:
        raise unknown_name("precision", precision, PRECISIONS)
    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "cpu"
    if not re.fullmatch(r"cpu|cuda(:\d+)?", device):
        raise unknown_name("device", device, ("auto", "cpu", "cuda", "cuda:0"))
    kind, index = torch.device(device).type, torch.device(device).index or 0
    if kind == "cuda" and index >= torch.cuda.device_count():
        raise InputError(f"PyTorch sees no GPU {device}. Use --device cpu.")
    halved = precision == "bf16" or (precision == "auto" and has_bfloat16(kind))
    logging.getLogger("lightning_fabric.utilities.rank_zero").setLevel(logging.WARNING)
    return Fabric(
        accelerator=kind,
        devices=1 if kind == "cpu" else [index],
        precision="bf16-mixed" if halved else "32-true",
    )


def precision_of(fabric: Fabric) -> str:
    return "bf16" if fabric.strategy.precision.precision == "bf16-mixed" else "32"


@contextmanager
def seeded(device: torch.device, *keys: int) -> Iterator[None]:
    """Make torch's random draws a function of `keys`, and restore the caller's state after."""
    gpus = [device.index or 0] if device.type == "cuda" else []
    with torch.random.fork_rng(gpus):
        for generator in (
            torch.default_generator,
            *(torch.cuda.default_generators[i] for i in gpus),
        ):
            generator.manual_seed(int(keyed_bits(*keys)[0]))
        yield
