"""The methods, their protocol and their registry. Importing a method's file registers it."""

from graphfsl.models.baselines import labelprop, laplacianshot, protonet, ptmap, simpleshot, tim
from graphfsl.models.few_shot import cmgnn, dpgn, egnn, gnn, kgprop, ppn
from graphfsl.models.layer_method import LayerMethod
from graphfsl.models.method import ZERO_SHOT, Method, Problem, Traits
from graphfsl.models.registry import find_method, make_method, method_options, methods, register
from graphfsl.models.stages import (
    ClosedForm,
    Episodic,
    Examples,
    LevelWise,
    MiniBatch,
    Stage,
    Update,
)
from graphfsl.models.zero_shot import clswgan, dgp, dus, eszsl, tgg
