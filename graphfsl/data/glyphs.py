"""Glyphs: Latin, Greek and Cyrillic letters drawn in matplotlib's fonts, with random distortion."""

import unicodedata
from importlib.metadata import version
from importlib.resources import files

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from graphfsl.data.arrays import cached_array
from graphfsl.data.dataset import SPLITS, Dataset
from graphfsl.data.keyed import keyed_uniform

_STYLES = ("", "-Bold", "-Oblique", "-BoldOblique")
FONTS = (
    *(f"{family}{style}" for family in ("DejaVuSans", "DejaVuSansMono") for style in _STYLES),
    *("DejaVuSerif", "DejaVuSerif-Bold", "STIXGeneral", "STIXGeneralBol"),
)
_DRAWINGS_PER_FONT = 3
_CODE_POINTS = (range(0x41, 0x7B), range(0xC0, 0x17F), range(0x391, 0x3CA), range(0x410, 0x430))
# Letters that, in some font, repeat another letter's shape at the same or a smaller size.
_LOOKALIKES = "lıĸĐŎøœĳŉΑΒΕΖΗΙΚΜΝΟΡΤΥΧΪΫικνουψАВГЕКМНОПРСТУФХ"  # noqa: RUF001
_SMALL_CAPITALS = "cosvwxz"


def letters() -> list[str]:
    return [
        letter
        for letter in (chr(code) for block in _CODE_POINTS for code in block)
        if unicodedata.category(letter) in ("Lu", "Ll")
        and letter not in _LOOKALIKES
        and unicodedata.normalize("NFD", letter)[0] not in _SMALL_CAPITALS
    ]


def make_glyphs(image_size: int | None = None) -> Dataset:
    """One class per letter, under its Unicode name, with attributes and a hierarchy."""
    size, alphabet = image_size or 32, letters()
    names = [unicodedata.name(letter).lower() for letter in alphabet]
    facts = [_facts(letter) for letter in alphabet]
    traits = [{f"{key}: {value}" for key, value in fact.items()} for fact in facts]
    attribute_names = sorted(set().union(*traits))
    hierarchy = set()
    for name, fact in zip(names, facts, strict=True):
        family, script = f"{fact['script']} {fact['base']}", f"{fact['script']} script"
        hierarchy |= {(name, family), (family, script), (script, "letter")}
    draw = keyed_uniform(np.array([ord(letter) for letter in alphabet]))
    key = ("glyphs", alphabet, FONTS, _DRAWINGS_PER_FONT, size, version("matplotlib"))
    y = np.arange(len(alphabet)).repeat(len(FONTS) * _DRAWINGS_PER_FONT)
    return Dataset(
        examples=lambda: cached_array(
            key, (len(y), size, size, 1), np.uint8, lambda: [_render(alphabet, size)]
        ),
        y=y,
        classes=names,
        class_split=[SPLITS[part] for part in np.searchsorted([0.64, 0.8], draw)],
        attributes=np.array([[a in own for a in attribute_names] for own in traits], np.float32),
        attribute_names=attribute_names,
        hierarchy=sorted(hierarchy),
        name="glyphs",
    )


def _facts(letter: str) -> dict[str, str]:
    """Read from a name such as LATIN SMALL LETTER E WITH ACUTE."""
    plain, _, accent = unicodedata.name(letter).lower().partition(" with ")
    script, case, _, base = plain.split(" ", 3)
    return {"script": script, "case": case, "base": base, "accent": accent or "none"}


def draw_letter(letter: str, font: ImageFont.FreeTypeFont) -> Image.Image:
    """White on black, on a fixed baseline so that size and position still tell case."""
    side = round(1.4 * font.size)
    image = Image.new("L", (side, side))
    ImageDraw.Draw(image).text((side / 2, 0.76 * side), letter, 255, font, anchor="ms")
    return image


def load_font(name: str, size: float) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(str(files("matplotlib") / f"mpl-data/fonts/ttf/{name}.ttf"), size)


def _render(alphabet: list[str], size: int) -> np.ndarray:
    fonts = [load_font(name, 1.4 * size) for name in FONTS]
    drawings = []
    for letter in alphabet:
        random = np.random.default_rng(ord(letter))
        for font in fonts:
            upright = draw_letter(letter, font)
            drawings += [_distort(upright, size, random) for _ in range(_DRAWINGS_PER_FONT)]
    return 255 - np.stack(drawings)[..., None]


def _distort(image: Image.Image, size: int, random: np.random.Generator) -> np.ndarray:
    """Turn and shift the image, and pull each of its corners a little."""
    corners = np.array([-1 - 1j, -1 + 1j, 1 + 1j, 1 - 1j]) * np.exp(1j * random.uniform(-0.2, 0.2))
    points = corners.view(float).reshape(4, 2)
    points += random.uniform(-0.12, 0.12, 2) + random.uniform(-0.12, 0.12, (4, 2))
    quad = ((points + 1) * image.width / 2).ravel().tolist()
    warped = image.transform(
        (2 * size, 2 * size), Image.Transform.QUAD, quad, Image.Resampling.BILINEAR
    )
    return np.asarray(warped.reduce(2))
