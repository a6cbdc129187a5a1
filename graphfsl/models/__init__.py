"""The methods, their protocol and their registry. Importing a method's file registers it."""

from graphfsl.models.baselines.labelprop import LabelProp
from graphfsl.models.baselines.laplacianshot import LaplacianShot
from graphfsl.models.baselines.protonet import ProtoNet
from graphfsl.models.baselines.ptmap import PTMap
from graphfsl.models.baselines.simpleshot import SimpleShot
from graphfsl.models.baselines.tim import TIM
from graphfsl.models.few_shot.cmgnn import CMGNN
from graphfsl.models.few_shot.dpgn import DPGN
from graphfsl.models.few_shot.egnn import EGNN
from graphfsl.models.few_shot.gnn import GNN
from graphfsl.models.few_shot.kgprop import KGProp
from graphfsl.models.few_shot.ppn import PPN, PPNPlus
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
from graphfsl.models.zero_shot.clswgan import CLSWGAN
from graphfsl.models.zero_shot.dgp import DGP
from graphfsl.models.zero_shot.dus import DUS
from graphfsl.models.zero_shot.eszsl import ESZSL
from graphfsl.models.zero_shot.tgg import TGG
