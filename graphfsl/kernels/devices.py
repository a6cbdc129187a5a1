"""Precision, memory, and putting what the host knows on a device without waiting for it."""

from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
import psutil
import torch
from torch import Tensor

Device = torch.device | str


def upload(values: Tensor | np.ndarray, device: Device) -> Tensor:
    tensor = torch.as_tensor(values)
    if tensor.is_cpu and torch.device(device).type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


@lru_cache(maxsize=32)
def _constant(values: tuple[int, ...], device: Device) -> Tensor:
    return upload(np.array(values, np.int64), device)


def constant(values: Sequence[int], device: Device) -> Tensor:
    """These integers, uploaded once. Callers share the tensor, so they must not change it."""
    return _constant(tuple(values), device)


def groups(counts: Sequence[int], device: Device) -> Tensor:
    """For consecutive groups of these sizes, each member's group."""
    return torch.repeat_interleave(constant(counts, device), output_size=sum(counts))


def where_true(mask: Tensor, count: int | None = None) -> Tensor:
    """The positions in a flat mask. Knowing their `count` spares a wait for the device."""
    return (mask.nonzero() if count is None else torch.nonzero_static(mask, size=count))[:, 0]


def full_precision(like: Tensor) -> torch.autocast:
    """A context in which matrix products on `like`'s device keep their input type."""
    return torch.autocast(like.device.type, enabled=False)


def widen(x: Tensor) -> Tensor:
    """At least float32."""
    return x.to(torch.promote_types(x.dtype, torch.float32))


_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


@cache
def capacity(device: Device) -> int:
    """Its memory in bytes, whatever is in use."""
    if torch.device(device).type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.exists() else ""
    total = psutil.virtual_memory().total
    return min(total, int(limit)) if limit.isdigit() else total
