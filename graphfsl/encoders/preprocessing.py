"""What a Hugging Face image model expects of its pixels."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

_SIDE = 2


def own_size(processor: dict[str, Any], config: dict[str, Any]) -> int:
    """The side of the model's input, from its two settings files."""
    crop = processor.get("do_center_crop") is not False and processor.get("crop_size")
    size = crop or processor.get("size") or config.get("image_size") or 224
    if isinstance(size, dict):
        size = size.get("shortest_edge") or next(filter(None, size.values()))
    return int(np.min(size))


def colour_map(folder: Path) -> Tensor | None:
    """The processor's map of colours, as [4, 3]: a row for each unit of red, green, blue and 1.

    Processors scale, shift and reorder channels in many ways, all of them affine. Trying black
    and the three primaries finds the map, which can then run on whole batches on any device.
    None if the processor needs a package that is not installed.
    """
    from transformers.models.auto.image_processing_auto import AutoImageProcessor

    swatches = [Image.new("RGB", (_SIDE, _SIDE), name) for name in ("red", "lime", "blue", "black")]
    try:
        processor = AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
        steps = {
            name: False
            for name in ("do_resize", "do_center_crop", "do_pad")
            if hasattr(processor, name)
        }
        pixels = processor(swatches, return_tensors="pt", **steps)["pixel_values"]
    except ImportError:
        return None
    if pixels.shape != (4, 3, _SIDE, _SIDE):
        raise ValueError("its processor does not give plain colour images")
    colours = pixels[:, :, 0, 0].float()
    return torch.cat([(colours[:3] - colours[3]) / 255, colours[3:]])
