"""Few-shot and zero-shot classification on graphs.

Names load on first use, because importing PyTorch Geometric takes seconds.
"""

import gc
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from graphfsl.classifier import FewShotClassifier, ZeroShotClassifier
    from graphfsl.data import Dataset, load_dataset
    from graphfsl.data.graphs import build_graph
    from graphfsl.data.weak import weak_benchmark
    from graphfsl.encoders.embedding import embed
    from graphfsl.encoders.pretrained import ImageEncoder
    from graphfsl.encoders.text import text_vectors, with_text
    from graphfsl.episodes import Episode, EpisodeSampler, Protocol, Topology
    from graphfsl.episodes.categories import to_data, to_hetero_data
    from graphfsl.evaluation.evaluate import evaluate
    from graphfsl.metrics.few_shot import Evaluation
    from graphfsl.metrics.zero_shot import ZeroShotEvaluation
    from graphfsl.models import LayerMethod, Method, Problem, Traits, methods, register
    from graphfsl.pipeline import Run
    from graphfsl.training.train import train
    from knowledge.attributes import Attributes
    from knowledge.common.errors import InputError
    from knowledge.conceptnet import ConceptNet, Walk
    from knowledge.graph import CategoryGraph
    from knowledge.parts import Category, Concept, Edge
    from knowledge.vectors import estimator_vectors, with_karateclub, word_vectors
    from knowledge.wordnet import WordNet

_HOMES = {
    "graphfsl.classifier": "FewShotClassifier ZeroShotClassifier",
    "graphfsl.encoders.pretrained": "ImageEncoder",
    "graphfsl.encoders.text": "text_vectors with_text",
    "graphfsl.data": "Dataset load_dataset",
    "graphfsl.data.graphs": "build_graph",
    "graphfsl.data.weak": "weak_benchmark",
    "graphfsl.episodes.categories": "to_data to_hetero_data",
    "graphfsl.episodes": "Episode EpisodeSampler Protocol Topology",
    "graphfsl.models": "LayerMethod Method Problem Traits methods register",
    "graphfsl.encoders.embedding": "embed",
    "graphfsl.evaluation.evaluate": "evaluate",
    "graphfsl.metrics.few_shot": "Evaluation",
    "graphfsl.metrics.zero_shot": "ZeroShotEvaluation",
    "graphfsl.pipeline.run": "Run",
    "graphfsl.training.train": "train",
    "knowledge.attributes": "Attributes",
    "knowledge.common.errors": "InputError",
    "knowledge.conceptnet": "ConceptNet Walk",
    "knowledge.graph": "CategoryGraph",
    "knowledge.parts": "Category Concept Edge",
    "knowledge.vectors": "estimator_vectors with_karateclub word_vectors",
    "knowledge.wordnet": "WordNet",
}
_HOME_OF = {name: module for module, names in _HOMES.items() for name in names.split()}

__all__ = sorted(_HOME_OF)


def __getattr__(name: str) -> Any:
    if name not in _HOME_OF:
        raise AttributeError(f"module 'graphfsl' has no attribute {name!r}")
    collecting = gc.isenabled()
    gc.disable()  # it would search torch's new objects again and again, for a second in all
    try:
        return getattr(import_module(_HOME_OF[name]), name)
    finally:
        if collecting:
            gc.enable()


def __dir__() -> list[str]:
    return __all__
