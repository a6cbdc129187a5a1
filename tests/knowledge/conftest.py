import json

import pytest

# name: (lemmas, lexicographer file, parents, gloss). Invented for these tests, in WordNet's format.
SYNSETS = {
    "entity": ("entity", 3, "", "anything"),
    "animal": ("animal", 3, "entity", "a creature"),
    "artifact": ("artifact", 3, "entity", "something made"),
    "mammal": ("mammal", 5, "animal", "a furry animal"),
    "pet": ("pet", 5, "animal", "a kept animal"),
    "tool": ("tool", 6, "artifact", "a thing for work"),
    "stamp": ("seal", 6, "tool", "marks wax"),
    "approval": ("seal", 10, "entity", "a sign of approval"),
    "seal": ("seal", 5, "mammal", 'swims and barks; "a seal on the ice"'),
    "otter": ("otter", 5, "mammal", "swims and plays"),
    "dog": ("dog domestic_dog", 5, "mammal pet", "barks"),
    "mouse": ("mouse", 5, "mammal", "squeaks"),
    "hammer": ("hammer", 6, "tool", "hits nails"),
    "saw": ("saw", 6, "tool", "cuts wood"),
    "tree": ("tree", 20, "entity", "a tall plant"),
    "wood": ("maple", 27, "entity", "a pale wood"),
    "maple": ("maple", 20, "tree", "has winged seeds"),
    "cafe": ("cafe", 6, "artifact", "serves coffee"),
    "monitor": ("tv_monitor", 6, "artifact", "shows pictures"),
}
ASSERTIONS = [
    ("IsA", "en/otter/n/wn/animal", "en/mammal/n", 2.0),
    ("IsA", "en/otter", "en/mammal", 1.0),
    ("IsA", "en/seal", "en/mammal", 1.0),
    ("IsA", "en/mammal", "en/animal", 1.0),
    ("IsA", "en/animal", "en/mammal", 0.5),
    ("AtLocation", "en/otter", "en/river", 1.0),
    ("PartOf", "en/river", "en/water", 1.0),
    ("AtLocation", "en/seal", "en/sea", 1.0),
    ("PartOf", "en/sea", "en/water", 1.0),
    ("RelatedTo", "en/otter", "en/dead_end", 1.0),
    ("UsedFor", "en/hammer", "en/nail", 1.0),
    ("Antonym", "en/hammer", "en/otter", 3.0),
    ("NotDesires", "en/seal", "en/nail", 3.0),
    ("dbpedia/influencedBy", "en/hammer", "en/sea", 1.0),
    ("Synonym", "fr/loutre/n", "en/otter", 1.0),
    ("IsA", "fr/loutre", "fr/mammifère", 1.0),
    ("IsA", "fr/phoque", "fr/mammifère", 1.0),
    ("RelatedTo", "en/café", "en/tv_monitor", 1.0),
]


@pytest.fixture(scope="session")
def ids():
    return {name: f"n{100 * number:08}" for number, name in enumerate(SYNSETS, 1)}


@pytest.fixture(scope="session")
def wordnet_folder(ids, tmp_path_factory):
    folder, senses = tmp_path_factory.mktemp("dict"), {}
    data = ["  1 WordNet 3.0 Copyright notice"]
    for name, (lemmas, topic, parents, gloss) in SYNSETS.items():
        words = "".join(f" {lemma} 0" for lemma in lemmas.split())
        pointers = "".join(f" @ {ids[parent][1:]} n 0000" for parent in parents.split())
        counts = f"{len(lemmas.split()):02x}{words} {len(parents.split()):03}{pointers}"
        data.append(f"{ids[name][1:]} {topic:02} n {counts} | {gloss}  ")
        for lemma in lemmas.split():
            senses.setdefault(lemma, []).append(ids[name][1:])
    index = [f"{w} n {len(s)} 1 @ {len(s)} 0 {' '.join(s)}  " for w, s in sorted(senses.items())]
    for name, lines in (("data.noun", data), ("index.noun", index), ("noun.exc", ["mice mouse"])):
        (folder / name).write_text("\n".join(lines) + "\n")
    return folder


@pytest.fixture(scope="session")
def write_dump():
    def write(path, assertions=ASSERTIONS):
        lines = []
        for relation, start, end, weight in assertions:
            r, a, b = f"/r/{relation}", f"/c/{start}", f"/c/{end}"
            facts = json.dumps({"surfaceText": 'not the "weight": 9', "weight": weight})
            lines.append(f"/a/[{r}/,{a}/,{b}/]\t{r}\t{a}\t{b}\t{facts}\n")
        path.write_text("".join(lines), encoding="utf-8")
        return path

    return write


@pytest.fixture(scope="session")
def dump(write_dump, tmp_path_factory):
    return write_dump(tmp_path_factory.mktemp("conceptnet") / "assertions.csv")


@pytest.fixture
def write(tmp_path):
    def write(text, name="table.csv"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return write
