"""The methods, their protocol and their registry."""

from graphfsl.models.gnn import GNN
from graphfsl.models.method import Method, Problem, Traits
from graphfsl.models.protonet import ProtoNet
from graphfsl.models.registry import find_method, make_method, method_options, methods, register
from graphfsl.models.simpleshot import SimpleShot
from graphfsl.models.stages import ClosedForm, Episodic, Examples, MiniBatch, Stage, Update

__all__ = [
    "GNN",
    "ClosedForm",
    "Episodic",
    "Examples",
    "Method",
    "MiniBatch",
    "Problem",
    "ProtoNet",
    "SimpleShot",
    "Stage",
    "Traits",
    "Update",
    "find_method",
    "make_method",
    "method_options",
    "methods",
    "register",
]
