import io

import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from graphfsl.data.decoding import decode, thumbnail

RAMP = np.linspace(0, 255, 32 * 32).reshape(32, 32).round()
COLOUR = np.stack([RAMP, RAMP.T, RAMP[::-1]], 2)


def tiff(values, **options):
    tifffile.imwrite(file := io.BytesIO(), values, **options)
    return file.getvalue()


def png(values):
    return imagecodecs.png_encode(np.ascontiguousarray(values))


DEPTHS = {
    "floats to 1": lambda v: (v / 255).astype("f4"),
    "half floats": lambda v: (v / 255).astype("f2"),
    "doubles to 255": lambda v: v.astype("f8"),
    "floats to 4095": lambda v: (v * 4095 / 255).astype("f4"),
    "10 bits": lambda v: (v * 4).astype("u2"),
    "12 bits": lambda v: (v * 16).astype("u2"),
    "16 bits": lambda v: (v * 257).astype("u2"),
    "big-endian": lambda v: (v * 16).astype(">u2"),
    "bytes in int32": lambda v: v.astype("i4"),
    "32 bits": lambda v: (v * 0x01010101).astype("u4"),
    "signed bytes": lambda v: (v - 128).astype("i1"),
    "signed 12 bits": lambda v: (16 * v - 2048).astype("i2"),
    "-1 to 1": lambda v: (v / 127.5 - 1).astype("f4"),
    "kelvins": lambda v: (290 + v / 12).astype("f4"),
}


@pytest.mark.parametrize("picture", [RAMP, COLOUR], ids=["grey", "colour"])
@pytest.mark.parametrize("depth", DEPTHS)
def test_a_deep_tiff_equals_its_8_bit_copy(depth, picture):
    found = decode(tiff(DEPTHS[depth](picture), compression="lzw"), 32, "RGB")
    assert np.abs(found - np.atleast_3d(picture)).max() <= 2


def test_other_deep_layouts():
    deep, clear = (16 * COLOUR).astype("u2"), np.zeros((32, 32, 1), "u2")
    planes = tiff(np.moveaxis(deep, 2, 0), photometric="rgb", planarconfig="separate")
    for content in (png(deep), planes):
        assert np.abs(decode(content, 32, "RGB") - COLOUR).max() <= 1
    assert np.abs(decode(png(deep[..., 0]), 32, "L")[..., 0] - RAMP).max() <= 1
    assert decode(png(np.concatenate([deep, clear], 2)), 32, "RGB").min() == 255
    negative = tiff(deep[..., 0], photometric="miniswhite")
    assert np.abs(decode(negative, 32, "L")[..., 0] + RAMP - 255).max() <= 1
    turned = tiff(np.rot90(deep[..., 0]), extratags=[(274, "H", 1, 6)])
    assert np.abs(decode(turned, 32, "L")[..., 0] - RAMP).max() <= 1


def test_deep_images_keep_their_brightness_despite_holes_and_hot_pixels():
    dim = np.tile(RAMP / 2, (4, 4))
    floats, counts = (dim / 255).astype("f4"), (16 * dim).astype("u2")
    floats[0, :2], counts[0, 0] = (np.nan, -9999), 60000
    floats[1:9], counts[1:9] = -9999, 65535
    for values in (floats, counts):
        assert np.abs(decode(tiff(values), 128, "L")[9:, :, 0] - dim[9:]).max() <= 1
    dark = (RAMP / 6).round()
    for values in (dark.astype("f4"), (257 * dark).astype("u2")):
        assert (decode(tiff(values), 32, "L")[..., 0] == dark).all()


def test_the_crop_fit_reads_deep_images_as_stored_features_were():
    assert (decode(png((16 * RAMP).astype("u2")), 32, "L", "crop")[..., 0] == RAMP // 16).all()


@pytest.mark.parametrize(
    ("photo", "shape"),
    [
        ((40, 30), (8, 8)),
        ((45, 30), (8, 8)),
        ((64, 36), (8, 16)),
        ((10, 30), (24, 8)),
        ((900, 9), (8, 32)),
    ],
)
def test_a_long_photo_takes_whole_squares(photo, shape):
    content = png(np.zeros(photo[::-1], "u1"))
    assert decode(content, 8, "RGB", most_squares=4).shape == (*shape, 3)
    assert decode(content, 8, "RGB").shape == (8, 8, 3)


@given(width=st.integers(16, 200), height=st.integers(16, 200), squares=st.integers(1, 4))
def test_no_corner_is_cropped_away(width, height, squares):
    pixels = np.zeros((height, width), "u1")
    pixels[: height // 4, : width // 4] = pixels[-height // 4 :, -width // 4 :] = 255
    for found in (decode(png(pixels), 16, "L", most_squares=squares), thumbnail(png(pixels), 400)):
        assert found[0, 0, 0] == found[-1, -1, 0] == 255 and found[0, -1, 0] == 0


def test_a_huge_tiff_is_refused_before_it_is_decoded():
    Image.new("I;16", (8, 8)).save(file := io.BytesIO(), "TIFF")
    file.seek(0)
    with tifffile.TiffFile(file) as opened:
        for tag in ("ImageWidth", "ImageLength"):
            opened.pages.first.tags[tag].overwrite(60_000)
    with pytest.raises(ValueError, match="over the limit"):
        decode(file.getvalue(), 8, "L")
