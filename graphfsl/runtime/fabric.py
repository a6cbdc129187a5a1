"""Devices and precision, through Lightning Fabric."""

import atexit
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import torch
from lightning_fabric import Fabric
from lightning_fabric.plugins.environments import LightningEnvironment
from lightning_fabric.strategies import DDPStrategy
from lightning_fabric.utilities.exceptions import MisconfigurationException

from graphfsl.data.keyed import keyed_bits
from knowledge.common.errors import InputError, unknown_name
from knowledge.common.launch import Launch, current_launch

PRECISIONS = ("auto", "32", "bf16")


def has_bfloat16(device_type: str) -> bool:
    """Whether the hardware computes in bfloat16. Emulating it is several times slower."""
    if device_type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device_type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def make_fabric(device: str = "auto", precision: str = "auto", *, together: bool = False) -> Fabric:
    """If `together`, it joins the other processes that torchrun or srun started."""
    if precision not in PRECISIONS:
        raise unknown_name("precision", precision, PRECISIONS)
    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "cpu"
    if not re.fullmatch(r"cpu|cuda(:\d+)?", device):
        raise unknown_name("device", device, ("auto", "cpu", "cuda", "cuda:0"))
    kind, index = torch.device(device).type, torch.device(device).index or 0
    if kind == "cuda" and index >= torch.cuda.device_count():
        raise InputError(f"PyTorch sees no GPU {device}. Use `device='cpu'`.")
    halved = precision == "bf16" or (precision == "auto" and has_bfloat16(kind))
    logging.getLogger("lightning_fabric.utilities.rank_zero").setLevel(logging.WARNING)
    made = partial(Fabric, accelerator=kind, precision="bf16-mixed" if halved else "32-true")
    launch = current_launch() if together else Launch()
    if launch.processes == 1:
        return made(devices=1 if kind == "cpu" else [index], plugins=[LightningEnvironment()])
    if ":" in device:
        raise InputError("Each of several processes takes its own GPU. Use `device='cuda'`.")
    each = launch.processes // launch.machines
    try:
        # Each update trains only some of the weights, and buffers change their size.
        ddp = DDPStrategy(find_unused_parameters=True, broadcast_buffers=False)
        fabric = made(devices=each, num_nodes=launch.machines, strategy=ddp)
        fabric.launch()
    except (RuntimeError, ValueError, MisconfigurationException) as error:
        raise InputError(f"The {launch.processes} processes cannot join: {error}") from error
    atexit.register(_leave_process_group)
    return fabric


def _leave_process_group() -> None:
    """Gloo's threads abort the process if they are still running when Python shuts down."""
    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()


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
