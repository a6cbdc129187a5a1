"""Pretrained models by Hugging Face name or local folder."""

from pathlib import Path
from typing import Any

from knowledge.common.errors import InputError, reading, some

_REMEDY = "Give a Hugging Face model with safetensors weights, or a local folder that holds one."


def model_folder(name: str) -> Path:
    """The model's files, downloaded unless they are already on disk."""
    if Path(name).is_dir():
        return Path(name)
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    with reading(f"the pretrained model {name}", _REMEDY):
        cached = [
            try_to_load_from_cache(name, file) for file in ("config.json", "model.safetensors")
        ]
        if all(isinstance(path, str) for path in cached):
            folder = Path(str(cached[0])).parent
            if any(
                (folder / f"{part}_config.json").exists() for part in ("preprocessor", "tokenizer")
            ):
                return folder
        patterns = ["*.json", "*.safetensors", "*.txt", "*.model"]
        # No subfolder, but for the one in which sentence encoders say how they pool.
        skipped = ["[!1]*/*"]
        return Path(snapshot_download(name, allow_patterns=patterns, ignore_patterns=skipped))


def load_model(name: str) -> tuple[Any, bool]:
    """The model, and whether its pooling layer has trained weights. No pickle or code is loaded."""
    from transformers import AutoModel
    from transformers.utils import logging

    logging.disable_progress_bar()
    logging.set_verbosity_error()
    with reading(f"the pretrained model {name}", _REMEDY):
        model, report = AutoModel.from_pretrained(
            model_folder(name),
            use_safetensors=True,
            trust_remote_code=False,
            output_loading_info=True,
        )
    missing = [key for key in report["missing_keys"] if "mask_token" not in key]
    # T5's encoder is often saved alone, and it is all that gives features.
    if untrained := [
        key for key in missing if "pooler" not in key and not key.startswith("decoder.")
    ]:
        raise InputError(
            f"{name} has no weights for {some(sorted(untrained), 3)}, which would be random. "
            "Give another model."
        )
    return model.float().eval(), not any("pooler" in key for key in missing)
