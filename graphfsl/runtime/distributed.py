"""What the processes of one job tell each other. With one process, each of these does nothing."""

import hashlib
from typing import Any, TypeVar

import torch
from lightning_fabric import Fabric
from torch import nn

from knowledge.common.errors import InputError

Value = TypeVar("Value")


def all_gather(fabric: Fabric, value: Value) -> list[Value]:
    """Each process's value, in order of rank."""
    values: list[Any] = [value] * fabric.world_size
    if fabric.world_size > 1:
        torch.distributed.all_gather_object(values, value)
    return values


def broadcast_state(fabric: Fabric, model: nn.Module) -> None:
    """Take the first process's state. Rounding alone can turn a solved basis another way."""
    if fabric.world_size > 1:
        state = {name: value.cpu() for name, value in model.state_dict().items()}
        model.load_state_dict(fabric.broadcast(state))


def refuse_different(fabric: Fabric, job: object) -> None:
    """Processes that share work must have been given the same."""
    if fabric.world_size == 1:
        return
    if len(set(all_gather(fabric, hashlib.sha256(repr(job).encode()).digest()))) > 1:
        raise InputError(
            f"The {fabric.world_size} processes share one job, but have different data or options. "
            "Give them the same, or start each as a job of its own."
        )
