"""Messages between instances: unlabelled examples refine the class prototypes."""

import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.utils import scatter

from graphfsl.episodes import Shapes, Topology, nearest_neighbours, pad, unpad
from graphfsl.episodes.pairs import pair_products
from graphfsl.kernels import groups, products
from graphfsl.nn import NeighbourSum
from graphfsl.nn.scalars import Scalars


class Refinement(nn.Module):
    """Smooths instances over their nearest neighbours, then runs soft k-means from the prototypes.

    An edge counts only if it is close by the standards of both its ends, so a support whose class
    has no unlabelled example is not dragged into another class. Class sizes are estimated, not
    assumed equal.

    Args:
        neighbours: Edges into each instance.
        rounds: Rounds of k-means.
    """

    def __init__(self, neighbours: int, rounds: int) -> None:
        super().__init__()
        self.neighbours, self.rounds, self.gather = neighbours, rounds, NeighbourSum()

    def forward(
        self,
        points: Tensor,
        labels: Tensor,
        prototypes: Tensor,
        bias: Tensor,
        shapes: Shapes,
        scalars: Scalars,
        rough: bool = False,
    ) -> tuple[Tensor, Tensor]:
        """The refined prototypes, and the points' logits [episodes, points, ways].

        Args:
            points: Padded to [episodes, points, channels], with their one-hot `labels`.
            prototypes: [episodes, ways, channels]; a score is a dot product with one.
            bias: Added to scores [episodes, 1, ways]; -inf for an absent class.
            rough: The search for neighbours may begin in bfloat16.
        """
        sizes = [shape.instances for shape in shapes]
        flat = unpad(points, sizes)
        topology = nearest_neighbours(flat, shapes, self.neighbours, rough)
        weight = self._edge_weights(flat, topology, sizes, scalars)

        def gather(values: Tensor) -> Tensor:
            return pad(self.gather(unpad(values, sizes), topology, weight), sizes)

        smooth = points
        for step in ("smoothing", "second_smoothing"):
            smooth = F.normalize(points + scalars[step].exp() * gather(smooth), dim=2)
        real = pad(flat.new_ones(len(flat), 1), sizes)
        free = real - labels.sum(2, keepdim=True)
        shots, gain = labels.sum(1)[..., None], prototypes.norm(dim=2, keepdim=True)
        start = F.normalize(prototypes, dim=2)
        anchor = (shots + 1) * scalars["anchor"].exp() * start
        anchor = anchor + scalars["smooth_anchor"].exp() * labels.mT @ smooth

        first = products(points, prototypes)
        logits = products(smooth, scalars["first_sharpness"].exp() * prototypes).add_(bias)
        for remaining in reversed(range(self.rounds)):
            belief = logits.softmax(2)
            belief = belief * free if belief.requires_grad else belief.mul_(free)
            mass = belief.sum(1, keepdim=True)
            # A class that attracts little keeps the scale that makes its score fair.
            kept = (shots + 1) / (shots + 1 + mass.mT)
            prototypes = F.normalize(anchor + belief.mT @ smooth, dim=2) * gain**kept
            stage = "" if remaining else "last_"
            # In place, since each of these has a row for every point and a column for every class.
            logits = products(smooth, scalars[stage + "sharpness"].exp() * prototypes).add_(bias)
            logits.addcmul_(first, 5 * scalars[stage + "memory"])
            logits.addcmul_(gather(belief + labels), 3 * scalars[stage + "vote"])
            others = (mass + scalars["size_prior"].exp() - belief).clamp_(min=1e-6).log_()
            logits.addcmul_(others, scalars[stage + "size"])
            del belief, others
        return prototypes, logits

    def _edge_weights(
        self, flat: Tensor, topology: Topology, sizes: list[int], scalars: Scalars
    ) -> Tensor:
        source, target = topology.edge_index
        episode = groups(sizes, flat.device)[target]

        cosine = pair_products(flat, topology)
        usual = scatter(cosine, target, reduce="mean")
        variance = scatter((cosine - usual[target]).square(), episode, reduce="mean")
        scale = (variance + 1e-4).sqrt()[episode]
        edge = {k: v.flatten()[episode] for k, v in scalars.items() if k.startswith("edge_")}
        score = edge["edge_bias"] + edge["edge_cosine"] * 5 * cosine
        for name, end in (("edge_source", source), ("edge_target", target)):
            score = score + edge[name] * (cosine - usual[end]) / scale
        return score.sigmoid() / self.neighbours
