"""How photos are brought to the encoder's size: 3-shot accuracy on small print and wide photos."""

import argparse
import io
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

import graphfsl
from graphfsl.data.images import ImageFile
from graphfsl.encoders.embedding import embed_files
from graphfsl.encoders.pretrained import DEFAULT_ENCODER, PretrainedEncoder
from graphfsl.runtime.fabric import make_fabric

SHOTS, DRAWS, GREY = 3, 100, (128, 128, 128)
Change = Callable[[Image.Image], Image.Image]


def widened(ratio: float, image: Image.Image) -> Image.Image:
    """At the left of a grey canvas."""
    canvas = Image.new("RGB", (round(ratio * image.height), image.height), GREY)
    canvas.paste(image)
    return canvas


def padded(image: Image.Image) -> Image.Image:
    return ImageOps.pad(image, (max(image.size),) * 2, color=GREY)


def changed(files: Sequence[ImageFile], change: Change) -> list[ImageFile]:
    def read(file: ImageFile) -> bytes:
        change(Image.open(io.BytesIO(file.read())).convert("RGB")).save(out := io.BytesIO(), "BMP")
        return out.getvalue()

    return [replace(file, read=partial(read, file)) for file in files]


def accuracy(
    support: np.ndarray, y: np.ndarray, query: np.ndarray, truth: np.ndarray | None, ways: int
) -> float:
    """With no `truth`, the queries are the same photos, less those that are drawn as supports."""
    random, scores = np.random.default_rng(0), []
    for _ in range(DRAWS):
        classes = random.permutation(np.unique(y))[:ways]
        rows = np.concatenate([random.permutation(np.flatnonzero(y == c))[:SHOTS] for c in classes])
        answers = y if truth is None else truth
        asked = np.isin(answers, classes)
        if truth is None:
            asked[rows] = False
        fitted = graphfsl.FewShotClassifier().fit(support[rows], y[rows])
        scores.append(fitted.score(query[asked], answers[asked]))
    return 100 * float(np.mean(scores))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("grocery", type=Path, help="the folder with train and test")
    parser.add_argument("clothing")
    parser.add_argument("--encoder", default=DEFAULT_ENCODER)
    arguments = parser.parse_args()
    shelf, basket = (graphfsl.load_dataset(arguments.grocery / part) for part in ("train", "test"))
    truth = np.array([shelf.classes.index(name) for name in basket.classes])[basket.y]
    clothing, make = (
        graphfsl.load_dataset(arguments.clothing),
        partial(PretrainedEncoder, arguments.encoder),
    )
    squashing = make()
    squashing.most_squares = 1
    fits: dict[str, tuple[PretrainedEncoder, Change | None]] = {
        "central square, as stored by 0.2.0": (make(image_fit="crop"), None),
        "padded to a square": (make(), padded),
        "squashed to a square": (squashing, None),
        "whole squares (the default)": (make(), None),
    }
    print("| Fit | Grocery | Clothing | At the side of 16:9 | Of 3:1 |\n" + "|---" * 5 + "|")
    for name, (encoder, change) in fits.items():

        def embed(files: Sequence[ImageFile], encoder=encoder, change=change) -> np.ndarray:
            return embed_files(changed(files, change) if change else files, encoder, make_fabric())

        scores = [accuracy(embed(shelf.files), shelf.y, embed(basket.files), truth, 81)]
        plain = embed(clothing.files)
        wide = (embed(changed(clothing.files, partial(widened, ratio))) for ratio in (16 / 9, 3))
        scores += (accuracy(plain, clothing.y, queries, None, 5) for queries in (plain, *wide))
        print(f"| {name} | " + " | ".join(f"{score:.1f}" for score in scores) + " |", flush=True)


if __name__ == "__main__":
    main()
