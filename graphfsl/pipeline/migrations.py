"""Files of earlier format versions in today's form, with the same behaviour."""

from pathlib import Path
from typing import Any

from graphfsl.data.sources import BUILT_IN, holds_folders
from graphfsl.models import find_method
from graphfsl.pipeline.settings import FORMAT_VERSION
from graphfsl.pipeline.tensor_files import Tensors

_RENAMING_METHODS = ("kgprop", "cmgnn", "tgg", "dus", "dgp", "clswgan")
_NAMES = {"dials": "scalars", "imagined": "predicted", "blend_voice": "blend_weight"}
_NAMES |= {"meta_voice": "meta_weight", "known_id": "base_id"}
_NAMES |= {"to_known": "to_base", "among_known": "among_base"}


def migrated(record: dict[str, Any]) -> dict[str, Any]:
    """The record of a run or of a classifier."""
    if record["format_version"] == 1:
        record["problem"]["weighted_edges"] = False
        if record["method"] == "ppn+":
            record["options"]["check_parents"] = False
        record["data" if "data" in record else "inputs"]["image_fit"] = "crop"
        if data := record.get("data"):
            data["split_seed"] = record["problem"]["seed"]
            for source in filter(None, (data["source"], data["known_source"])):
                if source["data"] not in BUILT_IN and holds_folders(Path(source["data"])):
                    source["folders"] = "verbatim"
    return record | {"format_version": FORMAT_VERSION}


def renamed(tensors: Tensors, method: str | None = None) -> Tensors:
    """Under today's names. Those in a user's own `method` are not ours to change."""
    ours = tuple(map(find_method, _RENAMING_METHODS))
    names = _NAMES if method is None or issubclass(find_method(method), ours) else {}
    return {".".join(names.get(p, p) for p in key.split(".")): v for key, v in tensors.items()}
