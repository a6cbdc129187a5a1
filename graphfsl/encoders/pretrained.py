"""Frozen image encoders."""

import hashlib
import json
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import torch
from torch import Tensor, nn

from graphfsl.encoders.hub import load_model, model_folder
from knowledge.common.errors import InputError, reading

DEFAULT_ENCODER = "facebook/dinov2-small"
_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_DINOV2_SIZE = 168  # it takes any size, and this needs under half the work of 224


class ImageEncoder:
    """Any torch module that maps normalised images [n, 3, size, size] to features.

    Args:
        module: A feature map that it returns is averaged over space.
        image_size: The side of its input.
        name: What feature files and runs record. Default: a digest of the weights.
    """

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
        """uint8 [n, size, size, 3] to float32 [n, channels], on the images' device."""
        mean, std = (torch.tensor(values, device=images.device) for values in (self.mean, self.std))
        features = self._forward(((images / 255 - mean) / std).permute(0, 3, 1, 2)).float()
        return features.mean((2, 3)) if features.ndim == 4 else features.flatten(1)

    def _forward(self, pixels: Tensor) -> Tensor:
        return self.module.to(pixels.device).eval()(pixels.contiguous())


class PretrainedEncoder(ImageEncoder):
    """A Hugging Face vision model. Its weights load only when an image needs encoding."""

    def __init__(self, name: str = DEFAULT_ENCODER, image_size: int | None = None) -> None:
        folder = model_folder(name)
        self.name = str(folder.resolve()) if Path(name).is_dir() else name
        with reading(f"the settings of {name}", "It must be an image model."):
            config, processor = (
                json.loads((folder / file).read_bytes())
                for file in ("config.json", "preprocessor_config.json")
            )
            size = processor.get("crop_size") or processor.get("size") or 224
            own_size = size if isinstance(size, int) else next(filter(None, size.values()))
        is_dinov2 = config.get("model_type", "").startswith("dinov2")
        self.image_size = image_size or (min(own_size, _DINOV2_SIZE) if is_dinov2 else own_size)
        self.mean = processor.get("image_mean", _IMAGENET_MEAN)
        self.std = processor.get("image_std", _IMAGENET_STD)
        stats = [(path.resolve(), path.stat()) for path in sorted(folder.glob("*.safetensors"))]
        self.fingerprint = repr(
            [config, processor, *((p, s.st_size, s.st_mtime_ns) for p, s in stats)]
        )

    def _forward(self, pixels: Tensor) -> Tensor:
        model, pooled = _vision_model(self.name, self.fingerprint)
        try:
            output = model.to(pixels.device)(pixel_values=pixels)
        except ValueError as error:
            raise InputError(
                f"{self.name} refused the images: {error} Omit --image-size."
            ) from None
        if pooled and output.get("pooler_output") is not None:
            return output.pooler_output
        hidden = output.last_hidden_state
        return hidden[:, 0] if hidden.ndim == 3 else hidden


@lru_cache(maxsize=1)
def _vision_model(name: str, fingerprint: str) -> tuple[nn.Module, bool]:
    """Kept between predictions; `fingerprint` makes changed files load again."""
    model, pooled = load_model(name)
    if model.config.model_type == "dinov2":
        # Only the class token is read, so the last MLP can skip the patches.
        model.encoder.layer[-1].mlp.register_forward_pre_hook(lambda _, x: x[0][:, :1])
    return getattr(model, "vision_model", model), pooled


EncoderLike = ImageEncoder | nn.Module | str


def as_image_encoder(encoder: EncoderLike | None, image_size: int | None = None) -> ImageEncoder:
    if isinstance(encoder, ImageEncoder):
        return encoder
    if isinstance(encoder, nn.Module):
        return ImageEncoder(encoder, image_size or 224)
    return PretrainedEncoder(str(encoder or DEFAULT_ENCODER), image_size)
