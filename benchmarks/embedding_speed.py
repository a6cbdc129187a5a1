"""`embed` beside a plain float32 transformers loop, with loaded models and an empty cache."""

import argparse
import io
import os
import tempfile

import torch
from PIL import Image
from transformers import AutoModel
from transformers.models.auto.image_processing_auto import AutoImageProcessor

import graphfsl
from benchmarks.timing import processor, race
from graphfsl.encoders.embedding import embed_files
from graphfsl.encoders.pretrained import DEFAULT_ENCODER, PretrainedEncoder
from graphfsl.runtime.fabric import make_fabric, precision_of


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", help="a folder per class, or a zip of one")
    parser.add_argument("--count", type=int, default=32)
    arguments = parser.parse_args()
    files, fabric = (
        graphfsl.load_dataset(arguments.photos).files[: arguments.count],
        make_fabric("cpu"),
    )
    prepare, model = (
        kind.from_pretrained(DEFAULT_ENCODER) for kind in (AutoImageProcessor, AutoModel)
    )

    @torch.no_grad()
    def plain(_: int) -> None:
        for start in range(0, len(files), 16):
            images = [Image.open(io.BytesIO(file.read())) for file in files[start : start + 16]]
            model(**prepare(images, return_tensors="pt"))

    def ours(_: int) -> None:
        with tempfile.TemporaryDirectory() as os.environ["GRAPHFSL_CACHE"]:
            embed_files(files, PretrainedEncoder(), fabric)

    seconds = race({"plain loop": plain, "graphfsl": ours}, 2)
    print(f"{processor()}, {torch.get_num_threads()} threads, precision {precision_of(fabric)}")
    slowest = seconds["plain loop"]
    for name, taken in seconds.items():
        print(f"{name:20}{len(files) / taken:6.1f} images/s {slowest / taken:5.1f}x")


if __name__ == "__main__":
    main()
