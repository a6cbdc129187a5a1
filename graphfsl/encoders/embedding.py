"""Images through a frozen encoder, each at most once."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
from lightning_fabric import Fabric
from PIL import Image

from graphfsl.data import Dataset, load_dataset
from graphfsl.data.features import refuse_to_overwrite, write_features
from graphfsl.data.images import ImageFile, UnreadableImages, images_of, noting
from graphfsl.encoders.feature_cache import FeatureCache
from graphfsl.encoders.pretrained import EncoderLike, ImageEncoder, as_image_encoder
from graphfsl.kernels import upload
from graphfsl.runtime.distributed import all_gather, refuse_different
from graphfsl.runtime.fabric import make_fabric, precision_of
from knowledge.common.errors import InputError, log
from knowledge.common.progress import progress_bar

_BATCH = {"cpu": 16, "cuda": 128}


def embed(
    data: Dataset | str | Path,
    *,
    encoder: EncoderLike | None = None,
    out: str | Path | None = None,
    image_size: int | None = None,
    root: str | Path | None = None,
    device: str = "auto",
    precision: str = "auto",
) -> Dataset:
    """The data set with features in place of its images, also written to `out` if given.

    Args:
        encoder: A Hugging Face name or folder, a torch module or an `ImageEncoder`.
            Default: facebook/dinov2-small.
    """
    if out is not None:
        refuse_to_overwrite(Path(out))
    images = load_dataset(data, root=root, image_size=image_size)
    if not images.holds_images:
        raise InputError(f"{images.name} already holds features. Give images to embed.")
    fabric = make_fabric(device, precision, together=True)
    features = embedded(images, as_image_encoder(encoder, image_size), fabric)
    if out is not None:
        for part in filter(None, (features, features.weak)):
            _ = part.x  # every process takes its share now, though only one writes
        if fabric.is_global_zero:
            write_features(features, Path(out))
        fabric.barrier()
    return features


def embedded(data: Dataset, encoder: ImageEncoder, fabric: Fabric) -> Dataset:
    """`data` as features, which are computed when they are first needed."""
    return replace(
        data,
        examples=lambda: embed_files(data.files or images_of(data.x), encoder, fabric),
        files=None,
        weak=data.weak and embedded(data.weak, encoder, fabric),
        encoder=encoder.name,
        image_size=encoder.image_size,
        image_fit=encoder.image_fit,
    )


def embed_files(files: Sequence[ImageFile], encoder: ImageEncoder, fabric: Fabric) -> np.ndarray:
    """Features [n, d]. Each process embeds its share of the files."""
    refuse_different(fabric, ([file.name for file in files], encoder.name, encoder.image_size))
    places = np.array_split(np.arange(len(files)), fabric.world_size)[fabric.global_rank]
    faults: dict[str, str] = {}
    own = _embed_share([files[place] for place in places], encoder, fabric, faults)
    shares, all_faults = zip(*all_gather(fabric, (own, faults)), strict=True)
    if any(all_faults):
        raise UnreadableImages(dict(sorted(item for part in all_faults for item in part.items())))
    return np.stack([np.frombuffer(row, np.float32) for share in shares for row in share])


def _embed_share(
    files: Sequence[ImageFile], encoder: ImageEncoder, fabric: Fabric, faults: dict[str, str]
) -> list[bytes | None]:
    """The cache is keyed by content and saved after each batch. A bad file adds to `faults`."""
    size, fit, step = encoder.image_size, encoder.image_fit, _BATCH[fabric.device.type]
    cache = FeatureCache(
        (encoder.fingerprint, size, fit, encoder.most_squares, precision_of(fabric))
    )
    options = {"most_squares": encoder.most_squares, "resample": Image.Resampling.BICUBIC}
    digest = noting(faults, lambda file: hashlib.sha256(file.content()).digest())
    decode = noting(faults, lambda file: file.decode(size, "RGB", fit, **options))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        keys = list(pool.map(digest, files))
        found = cache.read(filter(None, keys))
        todo = {
            key: file for key, file in zip(keys, files, strict=True) if key and key not in found
        }
        if todo:
            log.info("Embedding %d images with %s.", len(todo), encoder.name)
        new_keys, new_files = list(todo), list(todo.values())
        ahead = pool.map(decode, new_files[:step])
        with progress_bar("Embedding", len(todo)) as show:
            for start in range(0, len(todo), step):
                images = dict(zip(new_keys[start : start + step], ahead, strict=True))
                ahead = pool.map(decode, new_files[start + step : start + 2 * step])
                cache.write(fresh := _encode(images, encoder, fabric))
                found |= fresh
                show(start + step)
    for key, file in zip(keys, files, strict=True):
        if key not in found and str(file) not in faults:  # a copy of another bad file
            decode(file)
    return [found.get(key) for key in keys]


def _encode(
    images: dict[bytes, np.ndarray | None], encoder: ImageEncoder, fabric: Fabric
) -> dict[bytes, bytes]:
    by_shape: dict[tuple[int, ...], dict[bytes, np.ndarray]] = defaultdict(dict)
    features: dict[bytes, bytes] = {}
    for key, image in images.items():
        if image is not None:
            by_shape[image.shape][key] = image
    for group in by_shape.values():
        with fabric.autocast():
            rows = encoder(upload(np.stack(list(group.values())), fabric.device)).cpu().numpy()
        features |= {key: row.tobytes() for key, row in zip(group, rows, strict=True)}
    return features
