"""The nodes and edges of a category graph."""

import re
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

IS_A = "IsA"
LINKED_TO = "LinkedTo"
"""Joins a class to its ConceptNet term."""


@dataclass(frozen=True)
class Category:
    """A class, and what its name was linked to. Its node id is its name.

    Args:
        conceptnet: A term such as `/c/en/otter`.
        wordnet: A WordNet 3.0 id such as `n02444819`.
        gloss: That synset's definition.
        conceptnet_match: How the term was found: `given`, `exact`, `singular`, `synonym`, `kind`
            (maple for maple tree), `head noun` (fish for aquarium fish) or `parent` (pear for
            Pear/Conference).
        wordnet_match: The same for the synset.
        unmatched: The name was looked up, and neither source has it.
        alternatives: The runner-up senses as `id: gloss`, if the choice was close.
        suggestions: Similar spellings, if the name was not found.
    """

    name: str
    conceptnet: str | None = None
    wordnet: str | None = None
    gloss: str | None = None
    conceptnet_match: str | None = None
    wordnet_match: str | None = None
    unmatched: bool = False
    alternatives: tuple[str, ...] = ()
    suggestions: tuple[str, ...] = ()


class Concept(NamedTuple):
    """A node that is not a class: `/c/en/animal`, `wordnet:n00015388` or `group:pets`."""

    id: str
    label: str
    gloss: str | None = None


class Edge(NamedTuple):
    """`source` has `relation` to `target`, with a weight in (0, 1], according to `origin`."""

    source: str
    target: str
    relation: str
    weight: float
    origin: str


@cache
def is_negative(relation: str) -> bool:
    """Whether a relation says that two things differ, so that it never counts as similarity."""
    name = relation.removeprefix("/r/")
    if re.match(r"(?i:not)(?![a-z])|(?i:not(?=desires|has|capable|used|is|causes|made))", name):
        return True
    return re.sub(r"[\W_]", "", name).lower() in (
        "antonym",
        "distinctfrom",
        "opposite",
        "oppositeof",
    )
