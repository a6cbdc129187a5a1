"""A picture of a category graph: classes around a circle in related groups, joined by chords."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.patches import Patch, PathPatch
from matplotlib.path import Path as Curve
from scipy.cluster.hierarchy import fcluster, leaves_list, linkage
from scipy.spatial.distance import squareform

from knowledge.common.errors import InputError
from knowledge.common.pictures import check_picture_path, save_picture
from knowledge.relatedness import between, profiles
from knowledge.typed_graph import TypedGraph

MAX_CLASSES = 1200
_CHORDS_PER_CLASS = 2
_LONGEST_LABEL = 32
_LEAST_SHARE_IN_GROUP, _MOST_NAMES = 0.6, 3
_GREY = (0.45, 0.45, 0.45)


def plot(graph: TypedGraph, path: Path) -> None:
    count = len(graph.names)
    check_picture_path(path)
    if count > MAX_CLASSES:
        raise InputError(f"A picture takes up to {MAX_CLASSES:,} classes, not {count:,}.")
    classes = graph.positions(None)
    related = between(graph, classes, classes, graph.origins) - np.eye(count)
    order, group = _arrange(related)
    slot = np.arange(count) + np.cumsum(np.diff(group[order], prepend=group[order[0]]) != 0)
    angle = np.empty(count)
    angle[order] = math.pi / 2 - 2 * math.pi * (slot + 1) / (slot[-1] + 2)
    point = np.stack([np.cos(angle), np.sin(angle)], 1)

    palette = [*colormaps["tab10"](np.r_[:7, 8:10]), *colormaps["tab20b"](np.r_[0:20:4])]
    groups = [g for g in dict.fromkeys(group[order].tolist()) if g]
    colour: dict[int, Any] = {0: _GREY} | {
        g: palette[i % len(palette)] for i, g in enumerate(groups)
    }
    radius = max(1.8, 0.028 * slot[-1])  # inches, leaving a line of text for each slot
    labels = [n if len(n) <= _LONGEST_LABEL else n[: _LONGEST_LABEL - 1] + "…" for n in graph.names]
    extent = 1 + (0.3 + 0.08 * max(map(len, labels))) / radius
    figure = Figure(figsize=(2 * radius * extent,) * 2)
    axes = figure.add_axes((0, 0, 1, 1), xlim=(-extent, extent), ylim=(-extent, extent))
    axes.set_axis_off()

    nearest = np.argsort(-related, axis=1, kind="stable")[:, :_CHORDS_PER_CLASS]
    for i, j in sorted({(min(i, j), max(i, j)) for i, row in enumerate(nearest) for j in row}):
        if related[i, j] > 0:
            strength = related[i, j] / related.max()
            depth = 0.88 - 0.7 * (np.linalg.norm(point[i] - point[j]) / 2) ** 0.7
            bend = [point[i], depth * point[i], depth * point[j], point[j]]
            shade = colour[group[i] if group[i] == group[j] else 0]
            curve = Curve(bend, [Curve.MOVETO, *[Curve.CURVE4] * 3])
            axes.add_patch(PathPatch(curve, fc="none", ec=shade, lw=0.3 + 2 * strength, alpha=0.6))
    axes.scatter(point[:, 0], point[:, 1], s=22, c=[colour[g][:3] for g in group], zorder=3)
    for i, label in enumerate(labels):
        left = point[i, 0] < 0
        x, y = (1 + 0.1 / radius) * point[i]
        turn: dict[str, Any] = {
            "rotation": math.degrees(angle[i]) + 180 * left,
            "rotation_mode": "anchor",
        }
        turn |= {"ha": "right" if left else "left", "va": "center"}
        axes.text(x, y, label, color=colour[group[i]], size=10, parse_math=False, **turn)

    titles = group_titles(graph, group, groups)
    keys = [Patch(color=colour[g], label=titles[g]) for g in groups]
    keys += [Patch(color=_GREY, label="related to no class")] * bool(0 in group)
    legend = axes.legend(handles=keys, loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    sources = ", ".join(graph.origins) or "no source"
    title = f"{count} classes, each joined to its {_CHORDS_PER_CLASS} most related ({sources})"
    axes.set_title(title, parse_math=False)
    save_picture(figure, path, min(110, 3000 / (radius * extent)))


def _arrange(related: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An order that puts related classes side by side, and each one's group (0 for none)."""
    connected, alone = np.flatnonzero(related.any(1)), np.flatnonzero(~related.any(1))
    group = np.zeros(len(related), int)
    if len(connected) < 2:
        return np.arange(len(related)), group
    distance = np.sqrt(1 - squareform(related[np.ix_(connected, connected)], checks=False))
    tree = linkage(distance, "ward", optimal_ordering=True)
    group[connected] = fcluster(tree, min(14, round(1.2 * math.sqrt(len(connected)))), "maxclust")
    return np.r_[connected[leaves_list(tree)], alone], group


def group_titles(graph: TypedGraph, group: np.ndarray, groups: list[int]) -> dict[int, str]:
    """Each group by the fewest concepts that cover all of it and little else, or by its classes."""
    origin = next((o for o in ("edges", "wordnet", "conceptnet") if o in graph.origins), None)
    reach = profiles(graph, graph.similarity_edges(origin) if origin else [])
    reach = reach.multiply(reach > 0.03).astype(bool).astype(int).tocsr()
    nodes, titles, everywhere = list(graph.nodes), {}, reach.sum(0)
    for number in groups:
        members, names = np.flatnonzero(group == number), list[str]()
        is_apt = reach[members].sum(0) >= _LEAST_SHARE_IN_GROUP * everywhere
        left = members
        while len(left) and len(names) < _MOST_NAMES:
            covered = reach[left].sum(0) * is_apt
            # Of equals, the one with the fewest other classes, and then the later, is narrower.
            best = np.lexsort((np.arange(len(nodes)), -everywhere, covered))[-1]
            best = best if covered[best] > 1 else left[0]
            names.append(graph.label(nodes[best]))
            left = left[(reach[left][:, [best]].toarray()[:, 0] == 0) & (left != best)]
        rest = f" and {len(left)} more" if len(left) else ""
        titles[number] = f"{', '.join(names)}{rest} ({len(members)})"
    return titles
