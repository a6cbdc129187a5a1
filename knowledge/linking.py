"""From class names to WordNet synsets and ConceptNet terms."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from knowledge.class_list import ClassList
from knowledge.common.errors import InputError
from knowledge.conceptnet import ConceptNet
from knowledge.names import (
    Words,
    head_nouns,
    heads,
    parse_name,
    similar,
    singulars,
    squash,
    words_of,
)
from knowledge.parent_senses import PARENT, under_parent
from knowledge.parts import Category
from knowledge.senses import Candidate, candidates, choose_senses
from knowledge.wordnet import WordNet

_NO_LINK = ("none", "-")
_CLOSE_CALL = 0.2
_MOST_NAMES_WITH_SUGGESTIONS = 200


def link_classes(
    classes: ClassList, wordnet: WordNet | None, conceptnet: ConceptNet | None
) -> list[Category]:
    ranked = _rank_senses(classes, wordnet) if wordnet else {}
    linked, suggested = [], 0
    for name in classes.names:
        category, sense = Category(name), None
        if name in ranked:
            (sense, _), *others = ranked[name]
            category = Category(
                name,
                wordnet=sense.synset.id,
                gloss=sense.synset.gloss,
                wordnet_match=sense.match,
                alternatives=tuple(
                    f"{other.synset.id}: {other.synset.gloss}"
                    for other, chance in others
                    if chance > _CLOSE_CALL
                ),
            )
        if conceptnet:
            given = classes.corrections.get(name, {}).get("conceptnet")
            if found := _find_term(conceptnet, name, sense, given):
                category = replace(category, conceptnet=found[0], conceptnet_match=found[1])
        if (wordnet or conceptnet) and not (category.wordnet or category.conceptnet):
            category = replace(category, unmatched=True)
        is_unknown = category.unmatched or (
            wordnet
            and category.wordnet_match == PARENT
            and not candidates(wordnet, parse_name(name))
        )
        if is_unknown and (suggested := suggested + 1) <= _MOST_NAMES_WITH_SUGGESTIONS:
            vocabulary = (
                wordnet.lemmas if wordnet else conceptnet.common_terms if conceptnet else []
            )
            spelling = "_".join(next(iter(parse_name(name).phrases), ()))
            category = replace(category, suggestions=tuple(similar(spelling, vocabulary)))
        linked.append(category)
    return linked


def _rank_senses(classes: ClassList, wordnet: WordNet) -> dict[str, list[tuple[Candidate, float]]]:
    parents = defaultdict(list)
    for child, parent in classes.hierarchy:
        parents[child].append(parent)
    options, hints = {}, {}
    for name in classes.names:
        given = classes.corrections.get(name, {}).get("wordnet")
        options[name] = _sense_options(wordnet, name, given)
        above = [*parents[name], *(top for parent in parents[name] for top in parents[parent])]
        nearest = [*parents[name], *name.strip("/").split("/")[-2:-1]]
        if nearest and not (given or parse_name(name).wordnet_id):
            options[name] = under_parent(wordnet, name, options[name], nearest[0])
        hints[name] = parse_name(given or name).hints + head_nouns(above)
    groups = {name: parents[name][0] for name in classes.names if parents[name]}
    return choose_senses(wordnet, options, hints, groups)


def _sense_options(wordnet: WordNet, name: str, given: str | None) -> list[Candidate]:
    if given and given.lower() in _NO_LINK:
        return []
    parsed = parse_name(re.sub(r"^[Nn]?(?=\d{8}$)", "n", given) if given else name)
    synset_id = parsed.wordnet_id
    if given and (numbered := re.fullmatch(r"(.+)\.n\.(\d+)", given.lower())):
        synset_id = dict(enumerate(wordnet.senses(numbered[1])[0], 1)).get(int(numbered[2]), given)
    if synset_id:
        if synset_id not in wordnet:
            raise InputError(
                f"{synset_id} (class {name!r}) is not a WordNet 3.0 noun. Check the id."
            )
        return [Candidate(wordnet[synset_id], wordnet[synset_id].lemmas[0].lower(), "given")]
    found = candidates(wordnet, parsed)
    if given and not found:
        raise InputError(
            f"WordNet has no {given!r} for class {name!r}. Give an id, a word or none."
        )
    return [replace(candidate, match="given") for candidate in found] if given else found


def _find_term(
    net: ConceptNet, name: str, sense: Candidate | None, given: str | None
) -> tuple[str, str] | None:
    """A term's URI and how it was matched."""
    if given and given.lower() in _NO_LINK:
        return None
    if given:
        term = given.lower().removeprefix(f"/c/{net.language}/").split("/")[0]
        number = net.find(term) if net.find(term) is not None else _number(net, words_of(term))
        if number is None:
            raise InputError(
                f"ConceptNet has no {given!r} for class {name!r}. Give a term or none."
            )
        return net.uri(number), "given"
    for words, match in _spellings(net, name, sense):
        if (number := _number(net, words)) is not None:
            return net.uri(number), match
    return None


def _spellings(net: ConceptNet, name: str, sense: Candidate | None) -> Iterator[tuple[Words, str]]:
    """What to look up, best first. The chosen sense knows whether a final s is a plural."""
    phrases = parse_name(name).phrases
    if sense and sense.match == PARENT:
        yield words_of(sense.lemma), PARENT
    if sense and sense.match in ("exact", "singular"):
        yield words_of(sense.lemma), sense.match
    for phrase in phrases:
        form = phrase if sense and sense.match == "exact" else _usual_form(net, phrase)
        yield form, "exact" if form == phrase else "singular"
    if sense and sense.match != "head noun":
        for lemma in (sense.lemma, *sense.synset.lemmas):
            yield words_of(lemma), "kind" if sense.match == "kind" else "synonym"
    for word in (phrase[0] for phrase in phrases if len(phrase) == 1):
        for cut in range(1, min(len(word), 20)):
            yield (word[:cut], word[cut:]), "exact"
    if sense:
        yield words_of(sense.lemma), "head noun"
    if net.language == "en":  # other languages put the head noun elsewhere
        for phrase in [*phrases, *([words_of(sense.lemma)] if sense else [])]:
            for head in heads(phrase):
                yield _usual_form(net, head), "head noun"


def _usual_form(net: ConceptNet, words: Words) -> Words:
    """The singular, unless the word as it stands is well connected itself, as `pants` is."""

    def support(form: Words) -> int:
        number = _number(net, form)
        return 0 if number is None else int(net.degree[number]) * (3 if form == words else 1)

    return max([words, *singulars(words)], key=support) if net.language == "en" else words


def _number(net: ConceptNet, words: Words) -> int | None:
    spellings = ("_".join(words), "_".join(map(squash, words)))
    return next((n for n in map(net.find, spellings) if n is not None and net.degree[n]), None)
