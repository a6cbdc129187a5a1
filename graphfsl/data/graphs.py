"""`build_graph`: a category graph for a list of names or for a data set."""

from collections.abc import Sequence
from pathlib import Path

from graphfsl.data.dataset import Dataset
from graphfsl.data.image_columns import image_rows
from graphfsl.data.image_finder import has_image_suffix
from graphfsl.data.image_table import read_image_table
from graphfsl.data.sources import BUILT_IN, labelled_rows, load_dataset
from knowledge.attributes import ATTRIBUTE_NEIGHBOURS, Attributes, read_attributes
from knowledge.build import build
from knowledge.class_list import ClassList, Corrections, is_class_header, read_class_list
from knowledge.common.errors import InputError
from knowledge.conceptnet import ConceptNet, Walk
from knowledge.edge_table import hierarchy_edges, read_edges
from knowledge.graph import CategoryGraph
from knowledge.names import NameIndex
from knowledge.tables import SEPARATORS, Table
from knowledge.wordnet import WordNet


def build_graph(
    classes: Sequence[str] | Dataset | str | Path,
    *,
    conceptnet: ConceptNet | str | Path | None = None,
    wordnet: WordNet | str | Path | None = None,
    attributes: Attributes | str | Path | None = None,
    edges: str | Path | None = None,
    corrections: Corrections | str | Path | None = None,
    known: Sequence[str] | Dataset | str | Path | None = None,
    language: str = "en",
    walk: Walk | None = None,
    attribute_neighbours: int = ATTRIBUTE_NEIGHBOURS,
    root: str | Path | None = None,
    allow_bare: bool = False,
) -> CategoryGraph:
    """Link the classes to each source that is given, and merge what the sources know.

    Args:
        classes: Names, a text file of them, a table with a `name` column, or any data set. Parent
            folders or a `parent` column add a hierarchy. With no other source, a data set's own
            attributes are used.
        conceptnet: The assertions dump or a conceptnet-lite database.
        wordnet: WordNet 3.0, as a dict folder or a zip.
        attributes: A table, AwA's folder, `att_splits.mat` or a feature file.
        edges: A table of `child,parent` or `source,target,relation,weight`, or nested folders.
        corrections: A table of `name` and `wordnet` or `conceptnet`, or the same as a mapping.
        known: More classes to include, in any form that `classes` takes.
        language: The language of the names in ConceptNet.
        walk: How far to look in ConceptNet.
        attribute_neighbours: How many most similar classes each class is joined to.
        allow_bare: Accept having no source, for a graph that is given vectors afterwards.
    """
    listed, own_attributes = _read_classes(classes, root)
    if known is not None:
        more, index = _read_classes(known, root)[0], NameIndex(listed.names)
        names = [*listed.names, *(name for name in more.names if index.find(name) is None)]
        listed = ClassList(
            names, [*listed.hierarchy, *more.hierarchy], {**more.corrections, **listed.corrections}
        )
    if corrections is not None:
        listed = listed.corrected(corrections)
    if attribute_neighbours < 1:
        raise InputError("`attribute_neighbours` must be at least 1.")
    if not (conceptnet or wordnet or attributes or edges):
        attributes = own_attributes
        if not (attributes or listed.hierarchy or allow_bare):
            raise InputError(
                "Give a source: `conceptnet`, `wordnet`, `attributes`, `edges`, "
                "`graphfsl.with_text` or `graphfsl.word_vectors`."
            )
    if attributes in BUILT_IN and not Path(str(attributes)).exists():
        attributes = _read_classes(str(attributes), root)[1] or attributes
    if isinstance(attributes, str | Path):
        attributes = read_attributes(Path(attributes))
    own_edges = []
    if edges is not None:
        own_edges = (
            read_edges(Table(Path(edges)))
            if _is_table(edges)
            else hierarchy_edges(load_dataset(edges, root=root).hierarchy)
        )
    if isinstance(wordnet, str | Path):
        wordnet = WordNet(wordnet)
    if isinstance(conceptnet, str | Path):
        conceptnet = ConceptNet(conceptnet, language)
    return build(
        listed,
        conceptnet=conceptnet,
        wordnet=wordnet,
        attributes=attributes,
        edges=own_edges,
        walk=walk,
        attribute_neighbours=attribute_neighbours,
    )


def _is_table(source: str | Path) -> bool:
    path = Path(source)
    return source not in BUILT_IN and path.is_file() and path.suffix.lower() not in (".npz", ".zip")


def _labels_images(table: Table, root: Path | None) -> bool:
    """As opposed to a list of classes, which may give a picture of each."""
    if rows := table.find(is_class_header):
        is_list = len({(row.get("name"), row.get("parent")) for row in rows}) == len(rows)
        if is_list and not has_image_suffix(rows[0].get("name")):
            return False
    # A bare name is a class, even if a picture of that name lies beside the list.
    separated = any(len(record.cells) > 1 for mark in SEPARATORS for record in table.head(mark))
    named = any(has_image_suffix(cell) for record in table.head(" ") for cell in record.cells)
    return (separated or named) and image_rows(table, root) is not None


def _read_classes(
    classes: Sequence[str] | Dataset | str | Path, root: str | Path | None
) -> tuple[ClassList, Attributes | None]:
    if isinstance(classes, str | Path):
        path = Path(classes)
        if path.suffix.lower() == ".mat" or (path / "att_splits.mat").exists():
            attributes = read_attributes(path)
            return ClassList(attributes.classes), attributes
        if not _is_table(classes):
            classes = load_dataset(classes, root=root)
        elif _labels_images(table := Table(path), folder := Path(root) if root else None):
            classes = labelled_rows(read_image_table(table, folder))
        else:
            return read_class_list(table), None
    if not isinstance(classes, Dataset):
        return ClassList(list(map(str, classes))), None
    listed = ClassList(list(classes.classes), classes.hierarchy)
    if classes.attributes is None:
        return listed, None
    return listed, Attributes(listed.names, classes.attributes, classes.name)
