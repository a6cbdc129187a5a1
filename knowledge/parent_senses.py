"""Whether a sense of a class's name can be what the class is, given the class above it."""

from collections.abc import Sequence
from dataclasses import replace

from knowledge.names import ParsedName, head_nouns, parse_name
from knowledge.senses import Candidate, candidates, hint_score, is_food, is_person, is_visible
from knowledge.wordnet import Synset, WordNet

PARENT = "parent"
"""The match of a class that is linked to its parent's sense, as a kind of it."""

# These hold other things, as a kitchen, a lake or a box does, so any visible thing fits them.
_HOLDERS = {
    *("structure", "facility", "way", "location", "geological formation", "body of water"),
    *("land", "vegetation", "furniture", "package", "box", "bag"),
}
# As shares of all synsets. Animals, plants and devices are families; all organisms are not.
_FAMILY, _NARROW_FAMILY = 0.07, 0.003


def under_parent(
    wordnet: WordNet, name: str, options: list[Candidate], parent: str
) -> list[Candidate]:
    """The name's senses if one fits its parent, and otherwise the parent's own.

    `Pear/Conference` is then a pear, not a meeting. A parent that is no visible thing, such as
    `sports` or `group 1`, says too little to overrule a name.
    """
    above, phrases = parse_name(parent), parse_name(name).phrases
    theirs = candidates(wordnet, above)
    if not (theirs and phrases):
        return options
    hints = head_nouns([parent])
    if any(hint_score(wordnet, c.synset, hints) for c in options):
        return options
    likeliest = max(theirs, key=lambda candidate: candidate.prior)
    if not is_visible(likeliest.synset) or likeliest.match == "head noun":
        return options
    kinds = [c for c in theirs if is_visible(c.synset)]
    fitting = [c for c in options if _fits(wordnet, c.synset, likeliest.synset, kinds)]
    joined = ParsedName(((*phrases[0], *above.phrases[0]),), (), None)  # Tomato/Cherry
    compound = [c for c in candidates(wordnet, joined) if c.match in ("exact", "singular")]
    return fitting or compound or [replace(candidate, match=PARENT) for candidate in kinds]


def _fits(wordnet: WordNet, sense: Synset, parent: Synset, kinds: Sequence[Candidate]) -> bool:
    if any(wordnet[above].label in _HOLDERS for above in wordnet.ancestors(parent.id)):
        return is_visible(sense) or (is_person(sense) and wordnet.sizes[sense.id] > 1)
    total = len(wordnet.sizes)
    # An apple has only varieties, but pets and vegetables gather things from a whole family.
    foods = (kind.synset for kind in kinds if is_food(kind.synset))  # a banana, not its plant
    groups = ((synset.id, *synset.parents) for synset in (parent, *foods))
    if any(max(map(wordnet.sizes.__getitem__, group)) < _NARROW_FAMILY * total for group in groups):
        return any(kind.synset.id in wordnet.ancestors(sense.id) for kind in kinds)
    shared = wordnet.ancestors(sense.id) & set().union(
        *(wordnet.ancestors(k.synset.id) for k in kinds)
    )
    return any(wordnet.sizes[above] < _FAMILY * total for above in shared)
