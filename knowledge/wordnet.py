"""The nouns of WordNet 3.0."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from knowledge.common.archives import open_zip
from knowledge.common.download import Download
from knowledge.common.errors import InputError, reading
from knowledge.names import Words, participle_stem, singulars

DOWNLOAD = Download(
    "https://raw.githubusercontent.com/nltk/nltk_data/gh-pages/packages/corpora/wordnet.zip",
    "sha256:cbda5ea6eef7f36a97a43d4a75f85e07fccbb4f23657d27b4ccbc93e2646ab59",
    megabytes=11,
)
_REMEDY = "Give WordNet 3.0 as a dict folder or NLTK's zip; `graphfsl download wordnet` gets it."
_HYPERNYM = re.compile(r" @i? (\d{8}) n ")
_NOT_ALPHANUMERIC = str.maketrans("", "", "_-'./")


@dataclass(frozen=True)
class Synset:
    """One meaning. `id` is the ImageNet id, and `topic` the number of its lexicographer file."""

    id: str
    lemmas: tuple[str, ...]
    gloss: str
    topic: int
    parents: tuple[str, ...]
    is_instance: bool

    @property
    def label(self) -> str:
        return self.lemmas[0].replace("_", " ")


class WordNet:
    """Reads a dict folder (Debian's is /usr/share/wordnet), a folder above one, or a zip."""

    def __init__(self, path: str | Path) -> None:
        self.path = path = Path(path)
        with reading(path, _REMEDY):
            self._data, index, exceptions = map(self._read, ("data.noun", "index.noun", "noun.exc"))
            version = re.search(r"WordNet (\d+\.\d+) Copyright", self._data[:5000])
            if version is None or version[1] != "3.0":
                found = f"WordNet {version[1]}" if version else "an unknown version of WordNet"
                raise InputError(
                    f"{path} is {found}. ImageNet ids, and the ids in graphs, are WordNet 3.0 "
                    f"offsets, which mean other things there. {_REMEDY}"
                )
            self._lines = {"n" + line[:8]: line for line in _entries(self._data)}
            self._index = dict(line.split(" ", 1) for line in _entries(index))
            self._irregular = {line.split()[0]: line.split()[1:] for line in _entries(exceptions)}
        self._synsets: dict[str, Synset] = {}
        self._ancestors: dict[str, frozenset[str]] = {}

    def _read(self, name: str) -> str:
        if self.path.is_dir():
            places = [
                self.path / name,
                *self.path.glob(f"*/{name}"),
                *self.path.glob(f"*/dict/{name}"),
            ]
            found = [path.read_bytes() for path in places if path.is_file()]
        else:
            with open_zip(self.path) as archive:
                found = [archive.read(n) for n in archive.namelist() if n.split("/")[-1] == name]
        if not found:
            raise FileNotFoundError(f"it has no {name}")
        return found[0].decode()

    def __contains__(self, synset_id: str) -> bool:
        return synset_id in self._lines

    def __getitem__(self, synset_id: str) -> Synset:
        if synset_id not in self._synsets:
            with reading(f"synset {synset_id} of {self.path}", _REMEDY):
                record, _, gloss = self._lines[synset_id].partition("| ")
                fields = record.split()
                self._synsets[synset_id] = Synset(
                    id=synset_id,
                    lemmas=tuple(fields[4 : 4 + 2 * int(fields[3], 16) : 2]),
                    gloss=gloss.partition('; "')[0].strip(),
                    topic=int(fields[1]),
                    parents=tuple("n" + offset for offset in _HYPERNYM.findall(record)),
                    is_instance=" @i " in record,
                )
        return self._synsets[synset_id]

    @cached_property
    def lemmas(self) -> list[str]:
        return list(self._index)

    def senses(self, lemma: str) -> tuple[list[str], int]:
        """A lemma's synsets, commonest first, and how many of them were seen in tagged text."""
        if lemma not in self._index:
            return [], 0
        with reading(f"the entry for {lemma} in {self.path}", _REMEDY):
            fields = self._index[lemma].split()
            count = int(fields[1])
            return ["n" + offset for offset in fields[-count:]], int(fields[-count - 1])

    @cached_property
    def _by_letters(self) -> dict[str, list[str]]:
        lemmas = defaultdict(list)
        for lemma in self._index:
            lemmas[lemma.translate(_NOT_ALPHANUMERIC)].append(lemma)
            if "'s" in lemma:  # data sets write Brewer_Blackbird for Brewer's blackbird
                lemmas[lemma.replace("'s", "").translate(_NOT_ALPHANUMERIC)].append(lemma)
        return lemmas

    def spelt(self, letters: str) -> list[str]:
        """The lemmas with these letters and digits, whatever stands between them."""
        return self._by_letters.get(letters, [])

    def singulars(self, words: Words) -> list[Words]:
        irregular = [(*words[:-1], stem) for stem in self._irregular.get(words[-1], [])]
        return irregular or singulars(words)

    def is_in_glosses(self, word: str) -> bool:
        """Whether it is a word of any part of speech, as far as the nouns' glosses show."""
        return f" {word} " in self._data

    def is_common_word(self, word: str) -> bool:
        """Whether a word of any part of speech, or a participle's stem, is often in glosses."""
        forms = {word, participle_stem(word)}
        return any(self._data.count(f" {form} ") >= 8 for form in forms if len(form) > 2)

    def ancestors(self, synset_id: str) -> frozenset[str]:
        """The synset and everything above it."""
        if synset_id not in self._ancestors:
            self._ancestors[synset_id] = frozenset([synset_id])  # ends a damaged file's cycle
            above = map(self.ancestors, self[synset_id].parents)
            self._ancestors[synset_id] = frozenset([synset_id]).union(*above)
        return self._ancestors[synset_id]

    @cached_property
    def sizes(self) -> Counter[str]:
        """How many synsets lie at or under each, following first parents only."""
        parent = {i: "n" + m[1] for i, line in self._lines.items() if (m := _HYPERNYM.search(line))}
        sizes, waiting = Counter(self._lines.keys()), Counter(parent.values())
        ready = [synset_id for synset_id in parent if synset_id not in waiting]
        for synset_id in ready:
            if above := parent.get(synset_id):
                sizes[above] += sizes[synset_id]
                waiting[above] -= 1
                if not waiting[above]:
                    ready.append(above)
        return sizes


def _entries(text: str) -> list[str]:
    """The lines after the licence, whose own lines start with a space."""
    return [line for line in text.splitlines() if line and line[0] != " "]
