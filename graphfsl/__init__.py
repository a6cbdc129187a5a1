"""Few-shot and zero-shot classification on graphs.

Names load on first use, because importing PyTorch Geometric takes seconds.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from graphfsl.data import Dataset, load_dataset
    from graphfsl.episodes import Episode, EpisodeSampler, Protocol, Topology
    from graphfsl.models import Method, Problem, Traits, methods, register
    from graphfsl.training import Evaluation, Run, evaluate, train
    from knowledge.common.errors import InputError

_HOMES = {
    "graphfsl.data": "Dataset load_dataset",
    "graphfsl.episodes": "Episode EpisodeSampler Protocol Topology",
    "graphfsl.models": "Method Problem Traits methods register",
    "graphfsl.training": "Evaluation Run evaluate train",
    "knowledge.common.errors": "InputError",
}
_HOME_OF = {name: module for module, names in _HOMES.items() for name in names.split()}

__all__ = sorted(_HOME_OF)


def __getattr__(name: str) -> Any:
    if name not in _HOME_OF:
        raise AttributeError(f"module 'graphfsl' has no attribute {name!r}")
    return getattr(import_module(_HOME_OF[name]), name)


def __dir__() -> list[str]:
    return __all__
