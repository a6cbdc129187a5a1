"""Train EGNN on letters, and draw a test episode with the edges that it predicts."""

import argparse

import numpy as np
import torch
from matplotlib.figure import Figure
from matplotlib.offsetbox import AnnotationBbox, OffsetImage

import graphfsl

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=300)
parser.add_argument("--out", default="runs/picture")
arguments = parser.parse_args()

budget = {"steps": arguments.steps, "validate_every": 0}
model = graphfsl.train(method="egnn", transductive=True, out=arguments.out, **budget).model.cpu()
protocol = graphfsl.Protocol(ways=5, queries=4, imbalanced=True)
episode = graphfsl.EpisodeSampler(graphfsl.load_dataset("glyphs"), protocol, split="test")[0]
with torch.no_grad():
    graph = model.method.graph_of(episode.with_x(model.encode(episode.x)).without_answers())
    weights = model.method.propagate(graph, with_loss=False).edges

# The true classes only place the nodes: supports inside, and queries around them.
truth, is_query = (episode["instance"][key].numpy() for key in ("y", "is_query"))
turn = np.zeros(len(truth))
turn[is_query] = truth[is_query].argsort(kind="stable").argsort() / is_query.sum()
for support in np.flatnonzero(~is_query):
    turn[support] = np.median(turn[is_query & (truth == truth[support])])
places = np.exp(2j * np.pi * turn) * np.where(is_query, 1, 0.45)

figure = Figure(figsize=(6, 6.3), layout="constrained")
axes = figure.subplots()
for ends, weight in zip(graph.topology.into_queries.edge_index.T.numpy(), weights, strict=True):
    axes.plot(places[ends].real, places[ends].imag, c="0.2", lw=1.5, alpha=float(weight) ** 2)
for pixels, place, label, query in zip(episode.x, places, truth, is_query, strict=True):
    frame = {"edgecolor": f"C{label}", "linewidth": 1.5 if query else 5}
    image = OffsetImage(pixels[..., 0], cmap="gray", zoom=0.9)
    axes.add_artist(AnnotationBbox(image, (place.real, place.imag), bboxprops=frame, pad=0.1))
axes.set(xlim=(-1.15, 1.15), ylim=(-1.15, 1.15), aspect="equal")
axes.set_title("Unseen letters: 5 labelled (inside), 20 queries, and EGNN's edges", size=11)
axes.axis("off")
figure.savefig("episode.png", dpi=90)
print("Wrote episode.png")
