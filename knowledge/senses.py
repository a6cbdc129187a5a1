"""Choosing which WordNet sense each class name means."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from knowledge.names import ParsedName, Words, heads, participle_stem, squash, words_of
from knowledge.wordnet import Synset, WordNet

# Log odds that a class of images is about each lexicographer file (see WordNet's lexnames page).
_ANIMAL, _ARTIFACT, _BODY, _FOOD, _GROUP, _LOCATION = 5, 6, 8, 13, 14, 15
_OBJECT, _PERSON, _PHENOMENON, _PLANT, _SUBSTANCE, _TOPS = 17, 18, 19, 20, 27, 3
_VISIBLE = {
    **dict.fromkeys((_ANIMAL, _OBJECT, _TOPS), 0.5),
    **dict.fromkeys((_ARTIFACT, _FOOD, _PLANT), 0.0),
    **dict.fromkeys((_BODY, _PERSON, _LOCATION), -1.0),
    **dict.fromkeys((_SUBSTANCE, _PHENOMENON, _GROUP), -2.0),
}
_ABSTRACT = -3.0
_ROUNDS = 6


@dataclass(frozen=True)
class Candidate:
    """A sense, the lemma that led to it, and how: `exact`, `singular`, `kind` or `head noun`."""

    synset: Synset
    lemma: str
    match: str
    prior: float = 0.0


def candidates(wordnet: WordNet, name: ParsedName) -> list[Candidate]:
    """The senses of the whole name if WordNet has it, or else of its longest known part."""
    whole = [_lookup(wordnet, phrase) for phrase in name.phrases]
    if found := next(filter(None, whole), None):
        common = [c for c in found if sum(c.synset in [o.synset for o in w] for w in whole) > 1]
        return common or found
    for phrase in name.phrases:
        words = phrase if len(phrase) > 1 else _split_compound(wordnet, phrase[0])
        stemmed = (participle_stem(words[0]), *words[1:])  # potted plant is a pot plant
        if len(words) > 1 and (
            found := _lookup(wordnet, stemmed, "synonym") or _kinds(wordnet, words)
        ):
            return found
        for head in heads(words):
            if found := _lookup(wordnet, head, "head noun"):
                return found
    return []


def _lookup(wordnet: WordNet, words: Words, match: str | None = None) -> list[Candidate]:
    found: dict[str, Candidate] = {}
    for form in (words, *wordnet.singulars(words)):
        for lemma in wordnet.spelt(squash("".join(form))):
            senses, tagged = wordnet.senses(lemma)
            # A word that is a noun as it stands (pants, glasses) is less likely to be a plural.
            penalty = 1.0 * (form != words) + 1.0 * (words_of(lemma) != form)
            how = match or ("exact" if form == words else "singular")
            for rank, synset in enumerate(map(wordnet.__getitem__, senses)):
                prior = _prior(wordnet, synset, lemma, rank, tagged) - penalty
                if synset.id not in found or prior > found[synset.id].prior:
                    found[synset.id] = Candidate(synset, lemma, how, prior)
    return list(found.values())


def _prior(wordnet: WordNet, synset: Synset, lemma: str, rank: int, tagged: int) -> float:
    """Log odds of a sense before any context. Only tagged senses are in order of frequency."""
    common = -math.log(1 + min(rank, tagged)) - 0.1 * rank
    spelling = next((word for word in synset.lemmas if word.lower() == lemma), lemma)
    proper = synset.is_instance or (spelling != lemma and synset.topic == _PERSON)
    main_word = spelling == synset.lemmas[0]
    kinds = 0.4 * math.log(min(wordnet.sizes[synset.id], 50))
    return _VISIBLE.get(synset.topic, _ABSTRACT) + common + 1.0 * main_word + kinds - 3.0 * proper


def is_visible(synset: Synset) -> bool:
    return _VISIBLE.get(synset.topic, _ABSTRACT) >= 0


def is_food(synset: Synset) -> bool:
    return synset.topic == _FOOD


def is_person(synset: Synset) -> bool:
    return synset.topic == _PERSON


def _kinds(wordnet: WordNet, words: Words) -> list[Candidate]:
    """Senses of the first words that are a kind of the last one, as in `maple tree`."""
    general = {candidate.synset.id for candidate in _lookup(wordnet, words[-1:])}
    specific = _lookup(wordnet, words[:-1], "kind")
    visible = (c for c in specific if is_visible(c.synset))
    return [c for c in visible if general & wordnet.ancestors(c.synset.id)]


def _split_compound(wordnet: WordNet, word: str) -> Words:
    """`pottedplant` as two words, if it is two; the noun is kept as long as possible."""
    if wordnet.is_in_glosses(word):  # rotten is not rot and ten
        return (word,)
    for cut in range(3, min(len(word) - 2, 20)):
        if _lookup(wordnet, (word[cut:],)) and wordnet.is_common_word(word[:cut]):
            return word[:cut], word[cut:]
    return (word,)


def choose_senses(
    wordnet: WordNet,
    options: Mapping[str, Sequence[Candidate]],
    hints: Mapping[str, Words],
    groups: Mapping[str, str],
) -> dict[str, list[tuple[Candidate, float]]]:
    """Each class's candidates with their probabilities, best first.

    A sense gains from lying where the other classes' likely senses are dense in the hierarchy,
    and more so for classes of the same group. The beliefs are refined together.
    """
    base = {
        name: [c.prior + hint_score(wordnet, c.synset, hints.get(name, ())) for c in found]
        for name, found in options.items()
        if found
    }
    beliefs = {name: _softmax(scores) for name, scores in base.items()}
    members = Counter(groups.get(name) for name in base)
    for _ in range(_ROUNDS):
        own = {name: _mass(wordnet, options[name], beliefs[name]) for name in base}
        crowds: dict[str | None, dict[str, float]] = defaultdict(lambda: defaultdict(float))
        for name, mass in own.items():
            for group in {None, groups.get(name)}:
                for key, share in mass.items():
                    crowds[group][key] += share
        for name, scores in base.items():
            around = [crowds[None]]
            if name in groups and members[groups[name]] > 1:
                around.append(crowds[groups[name]])
            closeness = [
                fmean(_log_density(wordnet, c.synset, crowd, own[name]) for crowd in around)
                for c in options[name]
            ]
            fresh = _softmax([a + 0.8 * b for a, b in zip(scores, closeness, strict=True)])
            beliefs[name] = [(a + b) / 2 for a, b in zip(beliefs[name], fresh, strict=True)]
    return {
        name: sorted(zip(options[name], belief, strict=True), key=lambda pair: -pair[1])
        for name, belief in beliefs.items()
    }


def _mass(wordnet: WordNet, found: Sequence[Candidate], belief: list[float]) -> dict[str, float]:
    """A class's belief at or under each synset, and under `=id` at that very synset."""
    mass: dict[str, float] = defaultdict(float)
    for candidate, share in zip(found, belief, strict=True):
        mass["=" + candidate.synset.id] += share
        for ancestor in wordnet.ancestors(candidate.synset.id):
            mass[ancestor] += share
    return mass


def _log_density(
    wordnet: WordNet, synset: Synset, crowd: Mapping[str, float], own: Mapping[str, float]
) -> float:
    """Other classes per synset around this one. Small families are smoothed, not trusted."""
    # Two classes seldom mean the same thing, so sharing a sense (glass, trash: a drug) is no help.
    same = crowd["=" + synset.id] - own["=" + synset.id]
    shares = (
        max(0.0, crowd[above] - own[above] - same) / (wordnet.sizes[above] + 100)
        for above in wordnet.ancestors(synset.id)
    )
    return math.log(math.fsum(shares) + 1e-5)


def hint_score(wordnet: WordNet, synset: Synset, hints: Words) -> float:
    """A parent's head nouns among a sense's ancestors, or failing that in its gloss."""
    if not hints:
        return 0.0
    wanted = {form[0] for word in hints for form in ((word,), *wordnet.singulars((word,)))}
    wanted |= {"person"} if "people" in wanted else set()
    above = [lemma.lower() for i in wordnet.ancestors(synset.id) for lemma in wordnet[i].lemmas]
    if wanted.intersection(above):
        return 5.0
    return 4.0 * bool(wanted.intersection(words_of(" ".join([*above, synset.gloss]))))


def _softmax(scores: list[float]) -> list[float]:
    weights = [math.exp(score - max(scores)) for score in scores]
    return [weight / sum(weights) for weight in weights]
