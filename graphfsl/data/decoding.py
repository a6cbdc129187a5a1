"""From an image file's bytes to upright 8-bit pixels of a given size."""

import io
import math
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Literal

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError
from pillow_heif import register_heif_opener

register_heif_opener()

ImageFit = Literal["whole", "crop"]
"""`whole` scales all of an image. `crop` is the way of format version 1: the central square."""

_HUGE_PIXELS, _HUGE_IMAGE = 20_000_000, threading.Lock()
_MOST_VALUES = 4 * 179_000_000  # Pillow's own limit on pixels, in four channels
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_OUTLIERS = 0.001  # hot pixels
_NO_DATA = -9999  # besides the ends of the type's range
_OVERSHOOT = 1.1  # of floats, after resampling
_NARROW = 1 / 32


def decode(
    content: bytes,
    size: int,
    mode: str,
    fit: ImageFit = "whole",
    *,
    most_squares: int = 1,
    resample: Image.Resampling = Image.Resampling.BILINEAR,
) -> np.ndarray:
    """[height, width, channels]: a square of `size`, or for a long image up to `most_squares`."""

    def scale(image: Image.Image) -> Image.Image:
        if fit == "crop":
            return ImageOps.fit(image, (size, size), resample)
        # Whole squares give few shapes to batch. Squashing up to 3:2 costs no accuracy.
        across, down = (math.ceil(side / min(image.size) - 0.6) for side in image.size)
        shape = (size * min(across, most_squares), size * min(down, most_squares))
        return image.resize(shape, resample)

    return _scaled(
        _open_as_version_1(content) if fit == "crop" else open_image(content), size, mode, scale
    )


def thumbnail(content: bytes, size: int) -> np.ndarray:
    """Undistorted, with a longer side of `size`."""

    def scale(image: Image.Image) -> Image.Image:
        return image.resize([max(1, side * size // max(image.size)) for side in image.size])

    return _scaled(open_image(content), size, "RGB", scale)


def _scaled(
    image: Image.Image, size: int, mode: str, scale: Callable[[Image.Image], Image.Image]
) -> np.ndarray:
    image.draft(None, (2 * size, 2 * size))
    with _in_turn(image.width * image.height):
        ImageOps.exif_transpose(image, in_place=True)
        image = scale(image.convert("RGBA" if image.has_transparency_data else mode))
    if image.mode == "RGBA":
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    return np.atleast_3d(np.asarray(image.convert(mode)))


def open_image(content: bytes) -> Image.Image:
    """An 8-bit image. Pillow would clip deeper values, or keep only their top byte."""
    if content.startswith(_TIFF_STARTS) and (deep := _deep_tiff(content)):
        return deep
    image = _open(content)
    is_deep_png = image.format == "PNG" and content[24] == 16  # the header's bit depth
    if not (is_deep_png or image.mode.startswith(("I", "F"))):
        return image
    from imagecodecs import png_decode

    with _in_turn(image.width * image.height):
        values = png_decode(content) if is_deep_png else np.asarray(image)
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
        return _shallow(values, orientation, has_alpha=values.shape[2:] in ((2,), (4,)))


def _open(content: bytes) -> Image.Image:
    try:
        return Image.open(io.BytesIO(content))
    except UnidentifiedImageError:
        raise ValueError("it is not an image" if content else "it is empty") from None


def _open_as_version_1(content: bytes) -> Image.Image:
    """Stored features were made of the top byte of 16, and new ones must compare with them."""
    if not (image := _open(content)).mode.startswith("I"):
        return image
    return Image.fromarray((np.asarray(ImageOps.exif_transpose(image)) >> 8).astype(np.uint8))


def _in_turn(pixels: int) -> AbstractContextManager:
    """One huge image at a time, so that memory does not grow with the number of cores."""
    return _HUGE_IMAGE if pixels > _HUGE_PIXELS else nullcontext()


def _deep_tiff(content: bytes) -> Image.Image | None:
    """The first page, unless it holds plain bytes or has a colour model that Pillow converts."""
    from tifffile import EXTRASAMPLE, PHOTOMETRIC, TiffFile

    with TiffFile(io.BytesIO(content)) as file:
        if not file.pages:
            return None
        page = file.pages.first
        is_plain = page.dtype in (np.uint8, np.bool_) and page.samplesperpixel <= 4
        if is_plain or page.photometric > PHOTOMETRIC.RGB:
            return None
        if page.size > _MOST_VALUES or page.imagewidth * page.imagelength > _MOST_VALUES / 4:
            raise ValueError(f"its shape, {page.shape}, is over the limit for an image")
        with _in_turn(page.size):
            values = page.asarray()
            values = np.moveaxis(values, 0, 2) if page.axes == "SYX" else values
            has_alpha = page.extrasamples in ((EXTRASAMPLE.ASSOCALPHA,), (EXTRASAMPLE.UNASSALPHA,))
            inverted = page.photometric == PHOTOMETRIC.MINISWHITE
            return _shallow(values, page.tags.valueof("Orientation", 1), has_alpha, inverted)


def _shallow(
    values: np.ndarray, orientation: int, has_alpha: bool, inverted: bool = False
) -> Image.Image:
    """Of several bands, the first three count as red, green and blue."""
    values = np.atleast_3d(values)
    bands = to_bytes(values[..., : 3 if values.shape[2] - has_alpha >= 3 else 1])
    bands = 255 - bands if inverted else bands
    image = Image.fromarray(bands[..., 0] if bands.shape[2] == 1 else bands)
    if has_alpha:
        alpha = values[..., -1]
        image.putalpha(Image.fromarray((alpha * (255 / (float(alpha.max()) or 1))).astype("u1")))
    image.getexif()[ExifTags.Base.Orientation] = int(orientation)
    return image


def to_bytes(values: np.ndarray) -> np.ndarray:
    """Scale to uint8, with zero as black and the top of the values' likely range as white.

    That is the first power of 4 that holds them: 1 for floats, or 8, 10, 12, 14 or 16 bits. So
    images keep their brightness relative to each other. Values that are signed, or that fill a
    sliver of that range, have no such black and white, and are stretched.
    """
    sample = values[:: 1 + len(values) // 512, :: 1 + values.shape[1] // 512]
    ends = np.iinfo(values.dtype) if values.dtype.kind in "iu" else np.finfo(values.dtype)
    sample = sample[np.isfinite(sample)].astype(float)
    sample = sample[
        ~np.isin(sample, [_NO_DATA, ends.min or _NO_DATA, ends.max]) & (abs(sample) < 1e30)
    ]
    black, high = np.quantile(sample if sample.size else [0], [_OUTLIERS, 1 - _OUTLIERS])
    if values.dtype.kind == "f" and (high <= 1 or (sample % 1).any()):
        white = 4.0 ** math.ceil(math.log(high / _OVERSHOOT, 4)) if high > 0 else 1.0
        white = 1.0 if white == 1 / 4 else white
    else:
        bits = max(8, 2 * math.ceil(int(max(high, 0)).bit_length() / 2))
        # 8-bit values that were widened to 16 show it, however dark they are.
        widened = 8 < bits < 16 and not ((sample % 257).any() and (sample % 256).any())
        white = 2.0 ** (16 if widened else bits) - 1
    is_narrow = high - black < _NARROW * white and white not in (1, 255)
    if black < high and (black < 0 or is_narrow):
        white = high
    else:
        black = 0
    scaled = values.astype(np.float32).clip(black, white)
    scaled -= black
    scaled *= 255 / (white - black)
    return np.nan_to_num(scaled, copy=False).round(out=scaled).astype("u1")
