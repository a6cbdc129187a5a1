"""Frozen image encoders."""

import copy
import hashlib
import inspect
import json
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphfsl.data.decoding import ImageFit
from graphfsl.encoders.hub import load_model, model_folder
from graphfsl.encoders.preprocessing import colour_map, own_size
from graphfsl.kernels import full_precision
from knowledge.common.errors import InputError, reading

DEFAULT_ENCODER = "facebook/dinov2-small"
_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_CROPPED_DINOV2_SIZE = 168
_MOST_SQUARES = 4
_TIMM = (
    "{name} is a timm model, which is not read by name. In Python, give "
    "timm.create_model(name, pretrained=True, num_classes=0) as the encoder."
)


class ImageEncoder:
    """Any torch module that maps normalised images [n, 3, size, size] to features.

    Args:
        module: A feature map that it returns is averaged over space.
        image_size: The side of its input.
        name: What feature files and runs record. Default: a digest of the weights.
    """

    image_fit: ImageFit = "whole"
    most_squares = 1  # how many times longer than `image_size` an image may be

    def __init__(
        self,
        module: nn.Module,
        image_size: int = 224,
        *,
        mean: Sequence[float] = _IMAGENET_MEAN,
        std: Sequence[float] = _IMAGENET_STD,
        name: str | None = None,
    ) -> None:
        self.module, self.image_size, self.mean, self.std = module, image_size, mean, std
        digest = hashlib.sha256(repr((module, mean, std)).encode())
        for weight in module.state_dict().values():
            digest.update(weight.detach().cpu().flatten().view(torch.uint8).numpy().data)
        self.fingerprint = digest.hexdigest()
        self.name = name or f"{type(module).__name__}:{self.fingerprint[:12]}"

    @torch.no_grad()
    def __call__(self, images: Tensor) -> Tensor:
        """uint8 [n, height, width, 3] to float32 [n, channels], on the images' device."""
        features = self._forward(self._normalise(images).permute(0, 3, 1, 2)).float()
        return features.mean((2, 3)) if features.ndim == 4 else features.flatten(1)

    def _normalise(self, images: Tensor) -> Tensor:
        mean, std = (torch.tensor(values, device=images.device) for values in (self.mean, self.std))
        return (images / 255 - mean) / std

    def _forward(self, pixels: Tensor) -> Tensor:
        return self.module.to(pixels.device).eval()(pixels.contiguous())


class PretrainedEncoder(ImageEncoder):
    """A Hugging Face vision model. Its weights load only when an image needs encoding.

    With the `crop` fit it gives the features of format version 1, which stored files hold.
    """

    most_squares = _MOST_SQUARES

    def __init__(
        self,
        name: str = DEFAULT_ENCODER,
        image_size: int | None = None,
        image_fit: ImageFit = "whole",
    ) -> None:
        if name.startswith("timm/") and not Path(name).is_dir():
            raise InputError(_TIMM.format(name=name))
        folder, self.name, self.image_fit = model_folder(name), recorded_name(name), image_fit
        with reading(f"the settings of {name}", "It must be an image model."):
            if "pretrained_cfg" in (config := json.loads((folder / "config.json").read_bytes())):
                raise InputError(_TIMM.format(name=name))
            processor = json.loads((folder / "preprocessor_config.json").read_bytes())
            size = own_size(processor, config)
        if image_fit == "crop" and config.get("model_type", "").startswith("dinov2"):
            size = min(size, _CROPPED_DINOV2_SIZE)
        self.image_size = image_size or size
        self.mean = processor.get("image_mean") or _IMAGENET_MEAN
        self.std = processor.get("image_std") or _IMAGENET_STD
        stats = [(path.resolve(), path.stat()) for path in sorted(folder.glob("*.safetensors"))]
        self.fingerprint = repr(
            [config, processor, *((p, s.st_size, s.st_mtime_ns) for p, s in stats)]
        )

    def _normalise(self, images: Tensor) -> Tensor:
        colours = _vision_model(self.name, self.fingerprint).colours
        if colours is None or self.image_fit == "crop":
            return super()._normalise(images)
        colours = colours.to(images.device)
        with full_precision(images):
            return images.float() @ colours[:3] + colours[3]

    def _forward(self, pixels: Tensor) -> Tensor:
        model, _, has_pooler, has_class_token = _vision_model(self.name, self.fingerprint)
        try:
            output = _run(model.to(pixels.device), pixels)
        except torch.OutOfMemoryError:
            raise
        except (ValueError, RuntimeError, TypeError) as error:
            if pixels.shape[2] != pixels.shape[3]:  # some models take nothing but squares
                square = F.interpolate(pixels, self.image_size, mode="bicubic", antialias=True)
                return self._forward(square)
            cause = str(error).partition("\n")[0].rstrip(".")
            raise InputError(
                f"{self.name} cannot encode images of {self.image_size} pixels: {cause}. "
                "Omit `image_size`, or give another model."
            ) from None
        if has_pooler and output.get("pooler_output") is not None:
            return output.pooler_output
        if (hidden := output.last_hidden_state).ndim != 3:
            return hidden
        return hidden[:, 0] if has_class_token or self.image_fit == "crop" else hidden.mean(1)


def _run(model: Any, pixels: Tensor) -> Any:
    options: dict[str, Any] = {}
    takes, side = (
        inspect.signature(model.forward).parameters,
        getattr(model.config, "image_size", 0),
    )
    if "interpolate_pos_encoding" in takes and pixels.shape[2:] != (side, side):
        options["interpolate_pos_encoding"] = True
    if "noise" in takes:  # a masked autoencoder sorts its patches by it
        patches = (pixels.shape[2] // model.config.patch_size) * (
            pixels.shape[3] // model.config.patch_size
        )
        options["noise"] = torch.arange(patches, device=pixels.device).expand(len(pixels), -1)
    return model(pixel_values=pixels, **options)


class _VisionModel(NamedTuple):
    model: nn.Module
    colours: Tensor | None
    has_pooler: bool
    has_class_token: bool


@lru_cache(maxsize=1)
def _vision_model(name: str, fingerprint: str) -> _VisionModel:
    """Kept between predictions; `fingerprint` makes changed files load again."""
    whole, has_pooler = load_model(name)
    model = getattr(whole, "vision_model", whole)
    takes_images = "pixel_values" in inspect.signature(model.forward).parameters
    if not takes_images or model.config.is_encoder_decoder:
        raise InputError(f"{name} does not give features of a whole image. Give an image encoder.")
    if hasattr(model.config, "mask_ratio"):
        model.config.mask_ratio = 0.0
    if model.config.model_type == "dinov2":
        # Only the class token is read, so the last MLP can skip the patches.
        model.encoder.layer[-1].mlp.register_forward_pre_hook(lambda _, x: x[0][:, :1])
    with reading(f"the image processor of {name}", "Give another model."):
        colours = colour_map(model_folder(name))
    tokens = ("cls_token", "class_embedding")
    has_class_token = any(key.endswith(tokens) for key, _ in model.named_parameters())
    return _VisionModel(model, colours, has_pooler, has_class_token)


EncoderLike = ImageEncoder | nn.Module | str


def recorded_name(name: str) -> str:
    return str(Path(name).resolve()) if Path(name).is_dir() else name


def as_image_encoder(
    encoder: EncoderLike | None, image_size: int | None = None, image_fit: ImageFit = "whole"
) -> ImageEncoder:
    if not isinstance(encoder, ImageEncoder | nn.Module):
        return PretrainedEncoder(str(encoder or DEFAULT_ENCODER), image_size, image_fit)
    if isinstance(encoder, nn.Module):
        encoder = ImageEncoder(encoder, image_size or 224)
    fitted = copy.copy(encoder)
    fitted.image_fit = image_fit
    return fitted
