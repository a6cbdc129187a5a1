"""Safetensors files with a checksum, since that format would not notice a changed value."""

import zlib
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor

from knowledge.common.files import replacing

Tensors = dict[str, Tensor]


def save_tensors(
    path: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None
) -> None:
    plain = {name: value.detach().cpu().contiguous() for name, value in tensors.items()}
    plain = {name: value.clone() for name, value in plain.items()}  # tied weights are one tensor
    notes = (metadata or {}) | {"checksum": _checksum(plain, metadata or {})}
    with replacing(path) as scratch:
        scratch.write_bytes(save(plain, notes))


def load_tensors(path: Path) -> tuple[Tensors, dict[str, str]]:
    """The tensors and metadata. The checksum is optional."""
    with safe_open(path, "pt") as file:
        tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        metadata = file.metadata() or {}
    if metadata.pop("checksum", None) not in (None, _checksum(tensors, metadata)):
        raise ValueError("its checksum is wrong")
    return tensors, metadata


def _checksum(tensors: Tensors, metadata: dict[str, str]) -> str:
    total = zlib.crc32(repr((sorted(tensors), sorted(metadata.items()))).encode())
    for name in sorted(tensors):
        if tensors[name].numel():
            total = zlib.crc32(tensors[name].flatten().view(torch.uint8).numpy().data, total)
    return str(total)


def grouped(tensors: Tensors) -> dict[str, Tensors]:
    """Tensors that were saved as `group/name`, by group."""
    groups: dict[str, Tensors] = defaultdict(dict)
    for key, value in tensors.items():
        group, _, name = key.partition("/")
        groups[group][name] = value
    return groups


def flattened(groups: Mapping[str, Mapping[str, Tensor]]) -> Tensors:
    return {f"{group}/{name}": t for group, part in groups.items() for name, t in part.items()}
