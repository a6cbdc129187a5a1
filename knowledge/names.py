"""Class names as people write them: their words, and joining them between files."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from rapidfuzz import fuzz, process

from knowledge.common.errors import InputError, some

WORDNET_ID = re.compile(r"n\d{8}(?!\d)")
_NUMBERING = re.compile(r"^\d+\s*[.):]\s*(?=[^\W\d])|^0\d+[\s_-]+(?=[^\W\d])")
_PLURALS = (("ies", "y"), ("ves", "f"), ("ves", "fe"), ("es", ""), ("s", ""), ("men", "man"))
_PREPOSITIONS = frozenset(["of", "with", "in", "on", "for", "without", "at", "from"])

Words = tuple[str, ...]


@dataclass(frozen=True)
class ParsedName:
    """What a class name says.

    Args:
        phrases: Its words. Commas separate alternatives, as in `tench, Tinca tinca`.
        hints: Words about its sense, from brackets or a path: `crane (bird)`, `bird/crane`.
        wordnet_id: An ImageNet id that it starts with.
    """

    phrases: tuple[Words, ...]
    hints: Words
    wordnet_id: str | None


def parse_name(name: str) -> ParsedName:
    *path, text = name.strip().strip("/").split("/")
    if found := WORDNET_ID.match(text):
        text = text[found.end() :]
    hints = head_nouns([*path, *re.findall(r"\((.*?)\)", text)])
    text = re.sub(r"\(.*?\)", " ", _NUMBERING.sub("", text))
    phrases = tuple(phrase for part in text.split(",") if (phrase := words_of(part)))
    return ParsedName(phrases, hints, found and found.group())


def is_bare_id(name: str) -> bool:
    parsed = parse_name(name)
    return parsed.wordnet_id is not None and not parsed.phrases


def refuse_bare_ids(names: Iterable[str]) -> None:
    if ids := list(filter(is_bare_id, names)):
        raise InputError(
            f"The classes {some(ids)} are named by ImageNet ids alone, and their words are needed. "
            "Build a graph of them with `wordnet`, which has those."
        )


def words_of(text: str) -> Words:
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", unicodedata.normalize("NFC", text))
    # Not \w, which would cut Indic and Thai words at each vowel mark.
    kept = (
        c if c == "'" or unicodedata.category(c)[0] in "LMN" else " "
        for c in spaced.replace("\u2019", "'")
    )
    return tuple(word for part in "".join(kept).lower().split() if (word := part.strip("'")))


def squash(text: str) -> str:
    """Letters and digits alone, without case or accents: `T-Shirt` and `tshirt` agree."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text).casefold()))


def singulars(words: Words) -> list[Words]:
    """Possible singular forms by English endings, most of which are not words."""
    *rest, last = words
    if last.endswith("ss"):
        return []
    stems = (last.removesuffix(old) + new for old, new in _PLURALS if last.endswith(old))
    return [(*rest, stem) for stem in stems if len(stem) > 1]


def participle_stem(word: str) -> str:
    return re.sub(r"(?:(.)\1|(.))(?:ed|ing)$", r"\1\2", word)


def heads(words: Words) -> list[Words]:
    """Ever shorter phrases that end in the head noun: `big red bus`, `cup of tea`."""
    end = next((i for i, word in enumerate(words) if i and word in _PREPOSITIONS), len(words))
    while end > 1 and words[end - 1].isdigit():
        end -= 1
    shorter = [words[start:end] for start in range(end) if (start, end) != (0, len(words))]
    return [phrase for phrase in shorter if len(phrase[-1]) > 2 and not phrase[-1].isdigit()]


def head_nouns(names: Iterable[str]) -> Words:
    """What groups of things are groups of: `wild cats and dogs 2` gives cats and dogs."""
    phrases = (re.split(r" (?:and|or) ", " ".join(words_of(name))) for name in names)
    words = ([w for w in part.split() if not w.isdigit()] for parts in phrases for part in parts)
    return tuple((heads(tuple(part)) or [tuple(part)])[-1][-1] for part in words if part)


def similar(name: str, candidates: Collection[str], limit: int = 3) -> list[str]:
    """The candidates that are spelt most like `name`."""
    found = process.extract(name, candidates, scorer=fuzz.ratio, limit=limit, score_cutoff=72)
    return [match[0] for match in found]


class NameIndex:
    """Finds names exactly, or else regardless of case, separators and numbering if unambiguous."""

    def __init__(self, names: Iterable[str]) -> None:
        self.place = {name: number for number, name in enumerate(names)}
        self._loose = defaultdict(list)
        for name, number in self.place.items():
            self._loose[loose_key(name)].append(number)

    def find(self, name: str) -> int | None:
        if name in self.place:
            return self.place[name]
        matches = self._loose.get(loose_key(name), [])
        return matches[0] if len(matches) == 1 else None

    def join(self, names: Sequence[str], where: object) -> list[int]:
        """Each name's place. A name that is missing, or shares a place, is an error."""
        places = [self.find(name) for name in names]
        owner = {self.place[name]: name for name in names if name in self.place}
        missing = [
            name
            for name, place in zip(names, places, strict=True)
            if place is None or owner.setdefault(place, name) != name
        ]
        if missing:
            unused = [name for name, place in self.place.items() if place not in owner]
            nearest = similar(missing[0], unused, 1)
            hint = f" Is {nearest[0]!r} meant for {missing[0]!r}?" if nearest else ""
            raise InputError(
                f"{where} lacks the classes {some(map(repr, missing))}.{hint} "
                "Add them, or spell them alike in both places."
            )
        return [place for place in places if place is not None]


def loose_key(name: str) -> str:
    plain = unicodedata.normalize("NFC", _NUMBERING.sub("", name.strip())).casefold()
    return re.sub(r"[\s_-]+|(?<=\w)\+(?=\w)", "", plain)


def without(names: Sequence[str], excluded: Collection[str]) -> list[str]:
    """The names that are not an excluded one, whatever the case, numbering, plural or folder."""

    def spellings(name: str) -> set[str]:
        words = words_of(re.sub(r"^\d+[\W_]+(?=\D)", "", name))
        forms = ("".join(form) for form in (words, *singulars(words)) if form)
        return {loose_key(name), *forms} if words else {name}

    whole = set().union(*map(spellings, excluded))
    leaves = set().union(*(spellings(name.rpartition("/")[2]) for name in excluded))

    def is_excluded(name: str) -> bool:
        if "/" not in name:
            return bool(spellings(name) & leaves)
        return bool((spellings(name) | spellings(name.rpartition("/")[2])) & whole)

    return [name for name in names if not is_excluded(name)]
