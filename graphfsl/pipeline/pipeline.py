"""The one object that holds a model."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from lightning_fabric import Fabric
from torch import Tensor, nn

from graphfsl.data import Dataset
from graphfsl.encoders import make_encoder
from graphfsl.kernels import widen
from graphfsl.models import Problem, find_method, make_method, method_options
from graphfsl.models.stages import trainable
from graphfsl.models.zero_shot.decision import Decision
from graphfsl.pipeline.graphs import GraphLike, graph_for
from graphfsl.pipeline.inputs import Inputs
from graphfsl.pipeline.requests import resolve_mode
from graphfsl.pipeline.settings import DataRecord
from graphfsl.runtime.fabric import precision_of, seeded
from knowledge.common.errors import InputError
from knowledge.descriptions import descriptions
from knowledge.graph import CategoryGraph
from knowledge.names import NameIndex
from knowledge.relations import Relations


class Pipeline(nn.Module):
    """From examples to classes: `inputs`, then `encoder`, then `method`.

    Attributes:
        name: The method's registered name, and `options` all of its options.
        graph: The category graph, if the method reads one.
        base_classes: The classes that the method's closed forms were solved on.
        record: The data that it was trained on, if it was.
        decision: Between seen and unseen classes, if it learns zero-shot.
    """

    def __init__(
        self,
        name: str,
        options: Mapping[str, Any] | None,
        inputs: Inputs,
        example_shape: Sequence[int],
        **problem: Any,
    ) -> None:
        super().__init__()
        self.name, self.options = name, method_options(name, options)
        self.inputs, self.example_shape = inputs, tuple(example_shape)
        self.graph: CategoryGraph | None = None
        self.record: DataRecord | None = None
        self.base_classes: list[str] = []
        self.graph_is_new = False
        with seeded(torch.device("cpu"), problem["seed"]):
            self.encoder, problem["channels"] = make_encoder(inputs.encoder, self.example_shape)
            self.method = make_method(name, Problem(**problem), options)
        if self.method.problem.learns_zero_shot:
            self.decision = Decision()
        if len(example_shape) == 3:
            inputs.image_size = inputs.image_size or example_shape[0]

    @staticmethod
    def without_training(
        name: str, options: Mapping[str, Any] | None, inputs: Inputs, data: Dataset, **problem: Any
    ) -> "Pipeline":
        traits = find_method(name).traits
        if traits.tasks[0] == "zero-shot":
            raise InputError(f"{name} learns from seen classes. Train it, then give its `run`.")
        problem["transductive"] = resolve_mode(name, problem["transductive"])
        model = Pipeline(name, options, inputs, data.x.shape[1:], **problem)
        if trainable(model.encoder if traits.works_untrained else model):
            raise InputError(
                f"{name} with the {inputs.encoder} encoder has weights to learn. "
                "Run `graphfsl.train` first, then give its `run`."
            )
        return model.to(model.fabric.device)

    @property
    def fabric(self) -> Fabric:
        return self.inputs.fabric

    def check(self, data: Dataset) -> None:
        """Refuse examples that the encoder was not made for."""
        found, wanted = data.x.shape[1:], self.example_shape
        if found[:2] != wanted[:2]:
            raise InputError(
                f"{data.name} holds {_describe(found)}, but the model takes {_describe(wanted)}. "
                "Use data of that kind, or train on this data."
            )

    def encode(self, x: Tensor) -> Tensor:
        if x.shape[1:] != self.example_shape:  # grey for a colour encoder, or the reverse
            x = x.float().mean(3, keepdim=True).expand(-1, *self.example_shape)
        return widen(self.encoder(x))

    def choose_graph(self, graph: GraphLike | None, data: Dataset, names: Sequence[str]) -> None:
        """Settle the graph for the classes `names`, and whether it changes what was learned."""
        before, traits = self.graph, self.method.traits
        now = self.graph = graph_for(self.name, graph, data, names, before, self.base_classes)
        self.graph_is_new = traits.hierarchy != "training" and before != now
        if traits.needs_class_vectors and before and now and not traits.reads_graph:
            index = NameIndex(now.names)
            shared = [name for name in self.base_classes if index.find(name) is not None]
            old, new = (descriptions(version, shared) for version in (before, now))
            self.graph_is_new = not np.allclose(old, new, atol=1e-5)

    def describe(self) -> dict[str, Any]:
        """Its part of an evaluation's report."""
        return {
            "method": self.name,
            "transductive": self.method.problem.transductive,
            "graph": self.graph and self.graph.origins,
            "encoder": self.inputs.name or self.inputs.encoder,
            "options": self.options,
            "precision": precision_of(self.fabric),
        }

    def relations(self, names: Sequence[str]) -> Relations | None:
        """What episodes of these classes carry from the graph."""
        if self.graph is None:
            return None
        sizes = (self.method.top_k, self.method.hops)
        return Relations.from_graph(self.graph, names, self.base_classes, *sizes)


def _describe(shape: tuple[int, ...]) -> str:
    return f"{shape[0]}-wide features" if len(shape) == 1 else f"{shape[1]}x{shape[0]} images"
