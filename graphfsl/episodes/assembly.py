"""Batches of episodes made from whole arrays, without a loop over the episodes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Batch, HeteroData

from graphfsl.episodes.edges import EDGE_TYPES, LABELLED, LINKED, RELATED, RELATION, REVERSES
from graphfsl.episodes.shapes import Part, Shape, expand, pointers
from graphfsl.kernels import upload
from knowledge.neighbourhoods import inverse
from knowledge.relations import Relations

Fields = Mapping[str, Tensor | np.ndarray]
Stores = dict[Any, Any]
"""The fields of each type of node and edge. Edges are grouped by episode."""


def collect(
    shapes: Sequence[Shape],
    instances: Fields,
    labelled: np.ndarray,
    class_id: np.ndarray,
    relations: Relations | None,
    chosen: np.ndarray | None = None,
) -> tuple[Sequence[Shape], Stores]:
    """For episodes whose classes are the rows `chosen`, or else `class_id`, of `relations`."""
    ways, chosen = np.array([s.ways for s in shapes]), class_id if chosen is None else chosen
    categories = {"class_id": class_id, "x": np.ones((len(class_id), 1), np.float32)}
    stores: Stores = {"instance": instances, "category": categories, LABELLED: _plain(labelled)}
    if relations is not None:
        fields, stores[RELATED] = relations.of(chosen, ways)
        categories |= fields
    if relations is not None and relations.concepts is not None:
        found = relations.concepts.of(chosen, expand(ways)[0])
        owner, stores["concept"], stores[LINKED], stores[RELATION] = found
        counts = np.bincount(owner, minlength=len(shapes)).tolist()
        shapes = [replace(s, concepts=count) for s, count in zip(shapes, counts, strict=True)]
        for forth, back in REVERSES.items():
            stores[back] = stores[forth] | {"edge_type": inverse(stores[forth]["edge_type"])}
            stores[back]["edge_index"] = stores[forth]["edge_index"][::-1].copy()
    return shapes, stores


def _plain(edge_index: np.ndarray) -> Fields:
    return {"edge_index": edge_index, "edge_attr": np.ones((edge_index.shape[1], 1), np.float32)}


def copies(batch: HeteroData, shapes: Sequence[Shape], parts: Sequence[Part]) -> Stores:
    """Each part's instances, with its own copy of its episode's labels and knowledge."""
    owner, stores = np.array([part.episode for part in parts]), Stores()
    old, new = pointers(shapes), pointers([part.shape for part in parts])

    def repeated(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        part, rank = expand(counts[owner])
        return part, (counts.cumsum() - counts)[owner][part] + rank

    def take(store: Any, keys: Iterable[str], rows: np.ndarray) -> dict[str, Any]:
        index = upload(rows, batch["instance"].x.device)
        return {key: store[key][index] for key in keys if key not in ("batch", "ptr", "edge_index")}

    rows = {kind: repeated(np.diff(ptr))[1] for kind, ptr in old.items()}
    rows["instance"] = np.concatenate([part.rows for part in parts])
    stores |= {kind: take(s, s.node_attrs(), rows[kind]) for kind, s in batch.node_items()}
    for kind, store in batch.edge_items():
        if kind == LABELLED or "instance" not in kind:
            index = store.edge_index.cpu().numpy()
            episode = np.searchsorted(old[kind[2]], index[1], "right") - 1
            part, edge = repeated(np.bincount(episode, minlength=len(shapes)))
            edge = episode.argsort(kind="stable")[edge]
            shift = np.stack([new[end][part] - old[end][owner[part]] for end in kind[::2]])
            stores[kind] = take(store, store, edge) | {"edge_index": index[:, edge] + shift}
    return stores


def assemble(kind: type[HeteroData], shapes: Sequence[Shape], stores: Stores) -> Any:
    """What `Batch.from_data_list` makes of single episodes, on the device of the instances' `x`."""
    device, count, ptr = stores["instance"]["x"].device, len(shapes), pointers(shapes)
    no_edges = _plain(np.empty((2, 0), np.int64))

    # Batch has no public constructor from joined tensors; it splits by these three attributes.
    batch, no_offset = Batch(_base_cls=kind), torch.zeros(count, dtype=torch.long)
    batch["sizes"], batch._num_graphs = list(shapes), count
    batch._slice_dict, batch._inc_dict = {"sizes": torch.arange(count + 1)}, {"sizes": None}
    for key, fields in (dict.fromkeys(EDGE_TYPES, no_edges) | stores).items():
        store, batch._inc_dict[key] = batch[key], dict.fromkeys(fields, no_offset)
        store.update({name: upload(values, device) for name, values in fields.items()})
        if key in ptr:
            slices, sizes = ptr[key], np.diff(ptr[key])
            store.num_nodes, store._num_nodes = int(slices[-1]), sizes.tolist()
            store.batch, store.ptr = (upload(v, device) for v in (expand(sizes)[0], slices))
        else:
            # Every edge of an earlier episode has a lower target, which is all that a search needs.
            slices = np.searchsorted(fields["edge_index"][1], ptr[key[2]])
            offsets = np.stack([ptr[key[0]][:-1], ptr[key[2]][:-1]], 1)
            batch._inc_dict[key]["edge_index"] = torch.from_numpy(offsets[..., None])
        batch._slice_dict[key] = dict.fromkeys(fields, torch.from_numpy(slices))
    return batch
