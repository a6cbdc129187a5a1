"""Sentence embeddings of class names and glosses."""

import inspect
import json
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from graphfsl.encoders.hub import load_model, model_folder
from knowledge.common.errors import InputError, reading
from knowledge.graph import CategoryGraph
from knowledge.names import parse_name, refuse_bare_ids

DEFAULT_TEXT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


@torch.no_grad()
def text_vectors(
    classes: CategoryGraph | Sequence[str], encoder: str = DEFAULT_TEXT_ENCODER
) -> np.ndarray:
    """A unit vector per class, from its name and, in a graph, its gloss."""
    from transformers import AutoTokenizer

    if isinstance(classes, CategoryGraph):
        names, glosses = classes.wording(), [category.gloss for category in classes.classes]
    else:
        names, glosses = list(classes), [None] * len(classes)
    refuse_bare_ids(names)
    texts = []
    for name, gloss in zip(names, glosses, strict=True):
        words = ", ".join(map(" ".join, parse_name(name).phrases)) or name
        texts.append(f"{words}: {gloss}" if gloss else words)
    model, folder = load_model(encoder)[0], model_folder(encoder)
    model = model.get_encoder() if model.config.is_encoder_decoder else model
    if "input_ids" not in inspect.signature(model.forward).parameters:
        raise InputError(f"{encoder} does not encode text. Give a text or image-text model.")
    with reading(f"the tokenizer of {encoder}", "It must be a text model."):
        tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    parts = (texts[start : start + 64] for start in range(0, len(texts), 64))
    vectors = torch.cat([_pooled(model, tokenizer, part, folder) for part in parts])
    return F.normalize(vectors, dim=1).numpy()


def _pooled(model: Any, tokenizer: Any, texts: list[str], folder: Path) -> Tensor:
    """By the model's own rule where it has one, and otherwise the sum over tokens."""
    tokenize = partial(
        tokenizer, texts, truncation=True, return_token_type_ids=False, return_tensors="pt"
    )
    if hasattr(model, "get_text_features"):
        # SigLIP reads the last position, so it needs the full length that it was trained with.
        length = model.config.text_config.max_position_embeddings
        features = model.get_text_features(**tokenize(padding="max_length", max_length=length))
        return getattr(features, "pooler_output", features)
    tokens = tokenize(padding=True)
    hidden, pooling = model(**tokens).last_hidden_state, folder / "1_Pooling/config.json"
    if pooling.exists() and json.loads(pooling.read_bytes()).get("pooling_mode_cls_token"):
        return hidden[:, 0]
    return (hidden * tokens["attention_mask"][..., None]).sum(1)


def with_text(graph: CategoryGraph, encoder: str = DEFAULT_TEXT_ENCODER) -> CategoryGraph:
    """The graph with one more source, `text`: the cosines of `text_vectors`."""
    return graph.with_vectors("text", text_vectors(graph, encoder))


def with_words(graph: CategoryGraph) -> CategoryGraph:
    """With `text` and `names`, the bare names' own vectors: glosses can drown a name."""
    graph = graph if "text" in graph.vectors else with_text(graph)
    return graph.with_vectors("names", text_vectors(graph.wording()))
