"""A few-shot method around any PyG layer."""

import torch
import torch.nn.functional as F
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from graphfsl.episodes import (
    LABELLED,
    NEAR,
    CandidateClasses,
    Episode,
    complete,
    nearest_neighbours,
)
from graphfsl.episodes.construction import check_neighbours, from_supports
from graphfsl.episodes.edges import CONCEPT_EDGE_TYPES, EDGE_TYPES
from graphfsl.episodes.shapes import split_queries
from graphfsl.episodes.transforms import connect
from graphfsl.kernels import widen
from graphfsl.models.layer_checks import find_mixing, prepare_layers, trial_episodes
from graphfsl.models.layer_inputs import LayerInputs, needs_whole_graph
from graphfsl.models.method import Method, Problem, Traits, class_vectors, join_logits
from graphfsl.models.stages import Examples, Stage, fit_cl2n_first, refreshed
from graphfsl.nn import CL2N, Fitted, InstanceToCategory, LearnableScalar, class_means
from graphfsl.nn.metric import prototype_logits
from knowledge.common.errors import InputError
from knowledge.neighbourhoods import RELATIONS
from knowledge.relations import TOP_K


class LayerMethod(Method, Fitted):
    """Your layers learn a correction to the features, and queries take the nearest class mean.

    A subclass defines `make_layer`. An inductive query aggregates from the supports alone.

    Args:
        layers: How many to make. Each has a residual connection and a layer norm.
        hidden_channels: Their width.
        neighbours: If not 0, a transductive graph joins each node to this many nearest ones.
        whole_graph: A homogeneous layer runs over all types of node and edge, not only over the
            instances. One whose `forward` names `edge_type` always does.
        top_k: How many classes, and base classes, a class has edges from. 0 is all.
        hops: If not 0, there are `concept` nodes: all within this many edges of the classes.
    """

    traits = Traits(transductive=True)
    instances_at_once, embedding_loss = 640, 1.0

    def __init__(
        self,
        problem: Problem,
        *,
        layers: PositiveInt = 2,
        hidden_channels: PositiveInt = 64,
        neighbours: NonNegativeInt = 0,
        whole_graph: bool = False,
        top_k: NonNegativeInt = TOP_K,
        hops: NonNegativeInt = 0,
        learning_rate: PositiveFloat = 1e-3,
    ) -> None:
        super().__init__(problem)
        check_neighbours(neighbours, problem.transductive)
        self.neighbours, self.learning_rate = neighbours, learning_rate
        self.top_k, self.hops = top_k if problem.weighted_edges else 0, hops
        edge_types = [*EDGE_TYPES[: 3 + self.traits.takes_graph], *CONCEPT_EDGE_TYPES * (hops > 0)]
        self.metadata = (["instance", "category", "concept"][: 2 + (hops > 0)], edge_types)
        self.num_relations = len(EDGE_TYPES) + len(RELATIONS) * (hops > 0)

        self.normalise, self.sharpness = CL2N(problem.channels), LearnableScalar(8.0, positive=True)
        self.inward = nn.Linear(problem.channels, hidden_channels)
        self.layers = nn.ModuleList(self.make_layer(hidden_channels) for _ in range(layers))
        self.outward = nn.Linear(hidden_channels, problem.channels, bias=False)
        nn.init.zeros_(self.outward.weight)
        self.to_category, width = InstanceToCategory(), problem.vector_channels
        self.describe = None
        if width and problem.weighted_edges:
            self.describe = nn.Linear(width, hidden_channels)
        if hops:
            self.base_means = nn.Buffer(torch.zeros(0, problem.channels))
        self.whole_graph = whole_graph or any(map(needs_whole_graph, self.layers))
        self.category_weight = None
        if self.whole_graph and problem.weighted_edges:
            self.category_weight = LearnableScalar(0.0)
            nn.init.orthogonal_(self.inward.weight)
        prepare_layers(self.layers, edge_types)
        trial = trial_episodes(problem, hops)
        self.eval()._find_edge_dim(trial)
        self.per_episode, mixes_queries = find_mixing(self.train(), LayerMethod._classify, trial)
        self.per_query = mixes_queries and not problem.transductive

    def make_layer(self, channels: int) -> nn.Module:
        """A PyG module whose output is as wide as its input. It may read `self.metadata`, the
        types of node and edge, and `self.num_relations`, which exceeds every `edge_type`."""
        raise NotImplementedError

    def forward(self, episode: Episode) -> Tensor:
        if not (self.per_query or self.per_episode):
            return self._classify(episode)
        parts = list(split_queries(episode.shapes, 1 if self.per_query else len(episode.x)))
        batches = [[part] for part in parts] if self.per_episode else [parts]
        return join_logits((self._classify(episode.of_parts(b)) for b in batches), episode.ways)

    def _classify(self, episode: Episode) -> Tensor:
        z, (support, category) = self.normalise(episode.x), episode[LABELLED].edge_index
        hidden = self._propagate(episode.with_x(z))
        change = self.outward(hidden["instance"]) if "instance" in hidden else torch.zeros_like(z)
        if self.category_weight is not None and "category" in hidden:
            # The way back is inward's transpose, since a map of its own would memorise classes.
            moves = self.category_weight() * hidden["category"] @ self.inward.weight
            change = change.index_add(0, support, moves[category].to(change))
        z = F.normalize(z + change / z.shape[1] ** 0.5, dim=1)
        return prototype_logits(z * self.sharpness().sqrt(), episode)

    def _propagate(self, episode: Episode) -> dict[str, Tensor]:
        """The hidden features of the types of node that the layers update."""
        scale, inputs = episode.x.shape[1] ** 0.5, self._inputs(episode)
        hidden = {"instance": widen(self.inward(scale * episode.x))}
        ends = (hidden["instance"], episode["category"].x)
        hidden["category"] = self.to_category(ends, episode[LABELLED].edge_index)
        if self.hops:  # a concept that is no base class starts from zeros
            means = F.pad(self.base_means, (0, 0, 0, 1))
            hidden["concept"] = widen(self.inward(scale * means))[episode["concept"].base_id]
        if self.describe is not None:
            class_vectors(episode, self.problem)
            hidden |= {k: hidden[k] + self.describe(episode[k].x) for k in self.metadata[0][1:]}
        updated = {} if self.problem.weighted_edges else hidden
        for layer in self.layers:
            for kind, x in inputs.apply(layer, hidden).items():
                if x.shape != hidden[kind].shape:
                    raise InputError(
                        f"It turns {hidden[kind].shape[1]} channels into {x.shape[1]}, and must "
                        "keep their number. Divide its width by its heads, or pass concat=False."
                    )
                updated[kind] = F.layer_norm(hidden[kind] + F.elu(widen(x)), x.shape[1:])
            hidden = hidden | updated
        return updated

    def _inputs(self, episode: Episode) -> LayerInputs:
        if self.hops and "concept" not in episode.node_types:
            raise InputError("hops needs `graph`, and reads_graph in the method's traits.")
        if self.neighbours:
            near = nearest_neighbours(episode.x, episode.shapes, self.neighbours)
        else:
            construct = complete if self.problem.transductive else from_supports
            near = construct(episode.shapes, episode.x.device)
        episode = connect(CandidateClasses()(episode) if self.whole_graph else episode, near)
        edge_types = self.metadata[1] if self.whole_graph else [NEAR]
        return LayerInputs(episode, edge_types, self.edge_dim, self.problem.weighted_edges)

    @torch.no_grad()
    def _find_edge_dim(self, trial: Episode) -> None:
        """Layers have no common way to say it. The trial also gives lazy ones their sizes."""
        widths = {w.shape[1] for w in self.layers.parameters() if not is_lazy(w) and w.ndim == 2}
        errors = []
        for width in (1, *sorted(widths), self.inward.out_features, 0):
            self.edge_dim = width
            try:
                self._propagate(trial)
                return
            except Exception as error:
                errors.append(error)
        raise InputError(f"The layer fails on a small episode. {errors[0]}") from errors[0]

    def stages(self, encoder: nn.Module) -> list[Stage]:
        def fit_base(base: Examples) -> None:
            self.keep(base_means=class_means(self.normalise(base.x), base.y))

        stages = super().stages(encoder)
        stages = refreshed(fit_base, stages, encoder) if self.hops else stages
        return fit_cl2n_first(self.normalise, stages, encoder)
