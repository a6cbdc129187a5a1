"""`graphfsl embed`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import graphfsl
from graphfsl.cli import options as shared
from knowledge.common.files import refuse_replacing_inputs
from knowledge.common.launch import current_launch


def embed(
    data: Annotated[str, Argument(help="A folder per class, a zip of one, or a built-in name.")],
    out: Annotated[Path, Option(help="The .npz feature file to write.")],
    encoder: Annotated[
        str | None, Option(help="A Hugging Face name or folder. Default: facebook/dinov2-small.")
    ] = None,
    image_size: shared.ImageSize = None,
    root: shared.Root = None,
    columns: shared.Columns = None,
    device: shared.Device = "auto",
    precision: shared.Precision = None,
    as_json: shared.Json = False,
) -> None:
    """Turn images into a feature file. No image is embedded twice, so a stopped job resumes."""
    refuse_replacing_inputs([out], [data])
    features = graphfsl.embed(
        shared.with_columns(data, root, columns),
        encoder=encoder,
        out=out,
        image_size=image_size,
        root=root,
        device=device,
        precision=precision or "auto",
    )
    summary = {
        "out": str(out),
        "images": len(features),
        "classes": len(features.classes),
        "channels": features.x.shape[1],
        "encoder": features.encoder,
        "image_size": features.image_size,
    }
    text = "Wrote {out}: {images:,} images of {classes:,} classes, by {encoder} at {image_size} px."
    if not current_launch().rank:
        print(json.dumps(summary) if as_json else text.format(**summary))
