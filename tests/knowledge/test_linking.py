import csv
import shutil

import pytest

from graphfsl import CategoryGraph, InputError, WordNet, build_graph, text_vectors


@pytest.fixture(scope="module")
def real_wordnet(real_data):
    return WordNet(real_data / "wordnet" / "wordnet.zip")


def test_a_zip_equals_its_folder_and_keeps_both_parents(wordnet_folder, tmp_path, ids):
    archive = shutil.make_archive(
        tmp_path / "wn", "zip", wordnet_folder.parent, wordnet_folder.name
    )
    graph = build_graph(["dog", "otter", "mammal"], wordnet=archive)
    assert graph == build_graph(["dog", "otter", "mammal"], wordnet=wordnet_folder)
    dag = graph.hierarchy()
    assert {graph.label(node) for node in dag.predecessors(f"wordnet:{ids['dog']}")} == {
        "mammal",
        "pet",
    }
    assert [dag.nodes[name]["level"] for name in graph.names] == [0, 0, 0]
    assert dag.nodes[f"wordnet:{ids['entity']}"]["level"] == 4


def test_names_as_data_sets_write_them(wordnet_folder, dump, ids):
    expected = {
        "001.Domestic_Dog": ("dog", None),
        "Mice": ("mouse", None),
        "Otters": ("otter", "otter"),
        "maple_tree": ("maple", None),
        "Café": ("cafe", "café"),
        "tvmonitor": ("monitor", "tv_monitor"),
        "claw+hammer": ("hammer", "hammer"),
        ids["seal"]: ("seal", "seal"),
    }
    graph = build_graph([*expected, "oter"], wordnet=wordnet_folder, conceptnet=dump)
    for category, (synset, term) in zip(graph.classes, expected.values(), strict=False):
        assert (category.wordnet, category.conceptnet) == (ids[synset], term and f"/c/en/{term}")
    assert graph.classes[6].wordnet_match == graph.classes[6].conceptnet_match == "head noun"
    assert graph.classes[7].gloss == "swims and barks"
    assert graph.unmatched == graph.isolated == ["oter"]
    assert graph.classes[-1].suggestions == ("otter",)


def test_the_sense_follows_the_company_and_the_parent(wordnet_folder, ids, write):
    def sense(classes):
        return build_graph(classes, wordnet=wordnet_folder).classes[0].wordnet

    assert sense(["seal", "otter", "dog", "mouse"]) == ids["seal"]
    assert sense(["seal", "hammer", "saw"]) == ids["stamp"]
    assert sense(["seal (animal)", "hammer", "saw"]) == ids["seal"]
    assert sense(write("name,parent\nseal,Hand tools\notter,\ndog,\n")) == ids["stamp"]


@pytest.mark.parametrize("entry", ["n00000800", "00000800", "seal.n.02"])
def test_corrections(wordnet_folder, dump, ids, write, entry):
    table = write(f"Name;WordNet;ConceptNet\nSEAL;{entry};none\noter;otter;/c/en/otter/n\n")
    graph = build_graph(
        ["seal", "oter"], wordnet=wordnet_folder, conceptnet=dump, corrections=table
    )
    links = [(category.wordnet, category.conceptnet) for category in graph.classes]
    assert links == [(ids["approval"], None), (ids["otter"], "/c/en/otter")]


@pytest.mark.parametrize(
    ("corrections", "message"),
    [
        ({"seel": {"wordnet": "dog"}}, "Is 'seal' meant for 'seel'"),
        ({"seal": {"wordnet": "n99999999"}}, "not a WordNet 3.0 noun"),
        ({"seal": {"wordnet": "seal.n.9"}}, "not a WordNet 3.0 noun"),
        ({"seal": {"conceptnet": "walrus"}}, "ConceptNet has no 'walrus'"),
    ],
)
def test_a_wrong_correction_is_refused(wordnet_folder, dump, corrections, message):
    with pytest.raises(InputError, match=message):
        build_graph(["seal"], wordnet=wordnet_folder, conceptnet=dump, corrections=corrections)


def test_wordnet_3_1_is_refused(wordnet_folder, tmp_path):
    data = shutil.copytree(wordnet_folder, tmp_path / "dict") / "data.noun"
    data.write_text(data.read_text().replace("WordNet 3.0", "WordNet 3.1"))
    with pytest.raises(InputError, match=r"WordNet 3\.1.*3\.0 offsets"):
        build_graph(["n02084071"], wordnet=tmp_path)


def test_cifars_bare_names(real_data, real_wordnet):
    with (real_data / "cifar100" / "classes.csv").open() as file:
        truth = {row["name"]: row["wnid"] for row in csv.DictReader(file)}
    conceptnet = real_data / "conceptnet" / "assertions-en-sample.csv.gz"
    graph = build_graph(list(truth), wordnet=real_wordnet, conceptnet=conceptnet)
    assert sum(category.wordnet == truth[category.name] for category in graph.classes) >= 90
    assert all(category.conceptnet for category in graph.classes)


def test_real_names(real_wordnet):
    expected = {
        "grizzly+bear": "n02132580",
        "001.Black_footed_Albatross": "n02058747",
        "maple_tree": "n12752205",
        "T-Shirt": "n03595614",
        "Roses": "n12620196",
        "tvmonitor": "n04405762",
        "Café": "n02935658",
        "pottedplant": "n11536230",
        "otter_01": "n02444819",
        "n02084071": "n02084071",
    }
    assert {
        c.name: c.wordnet for c in build_graph(list(expected), wordnet=real_wordnet).classes
    } == expected


@pytest.mark.parametrize(
    ("names", "ancestor"),
    [
        ("seal skunk dolphin tiger ray", "animal"),
        ("crane swallow kite swift cardinal kiwi turkey", "bird"),
        ("kiwi date lime orange cherry plum", "edible fruit"),
        ("saw drill plane file hammer", "tool"),
        ("pawn rook knight bishop queen king", "chessman"),
    ],
)
def test_real_senses_follow_their_company(real_wordnet, names, ancestor):
    for category in build_graph(names.split(), wordnet=real_wordnet).classes:
        assert ancestor in {real_wordnet[i].label for i in real_wordnet.ancestors(category.wordnet)}


@pytest.mark.parametrize(
    ("name", "label", "match"),
    [
        ("Pear/Conference", "pear", "parent"),
        ("Apple/Pink-Lady", "apple", "parent"),
        ("Apple/Fuji", "apple", "parent"),
        ("lake/natural", "lake", "parent"),
        ("church/outdoor", "church", "parent"),
        ("banana/rotten", "banana", "parent"),
        ("banana/green", "banana", "parent"),
        ("car/Jaguar", "car", "parent"),
        ("tomato/cherry", "cherry tomato", "exact"),
        ("Apple/Granny-Smith", "Granny Smith", "exact"),
        ("Vegetables/Garlic", "garlic", "exact"),
        ("kitchen/knife", "knife", "exact"),
        ("flowers/rose", "rose", "exact"),
        ("garden/rose", "rose", "exact"),
        ("pets/cat", "cat", "exact"),
        ("sports/tennis", "tennis", "exact"),
    ],
)
def test_a_sense_fits_the_parent_or_the_class_is_a_kind_of_it(
    real_wordnet, write, name, label, match
):
    parent, child = name.split("/")
    for classes in ([name], write(f"name,parent\n{child},{parent}")):
        (category,) = build_graph(classes, wordnet=real_wordnet).classes
        assert (real_wordnet[category.wordnet].label, category.wordnet_match) == (label, match)


def test_adjectives_are_not_cut_into_nouns(real_wordnet):
    assert build_graph(["rotten", "outdoor"], wordnet=real_wordnet).unmatched == [
        "rotten",
        "outdoor",
    ]


def test_conceptnet_follows_a_parents_sense(real_wordnet, real_data):
    conceptnet = real_data / "conceptnet" / "assertions-en-sample.csv.gz"
    (pear,) = build_graph(["Pear/Conference"], wordnet=real_wordnet, conceptnet=conceptnet).classes
    assert (pear.conceptnet, pear.conceptnet_match) == ("/c/en/pear", "parent")


def test_every_source_uses_the_words_of_an_id(cli, wordnet_folder, dump, ids, write, tmp_path):
    names = write(f"{ids['otter']}\n{ids['hammer']}", "names.txt")
    sources = ["--word-vectors", write("otter 1 0\nhammer 3 4\n", "vectors.txt")]
    assert "with --wordnet" in cli.error("graph", names, *sources)
    sources += ["--attributes", write("name,wet\nhammer,0\notter,1"), "--conceptnet", dump]
    cli("graph", names, *sources, "--wordnet", wordnet_folder, "--out", tmp_path / "g.json")
    graph = CategoryGraph.load(tmp_path / "g.json")
    assert [category.conceptnet for category in graph.classes] == ["/c/en/otter", "/c/en/hammer"]
    assert graph.vectors["words"].tolist() == [[1, 0], [3, 4]]
    assert graph.vectors["attributes"].tolist() == [[1], [0]]


def test_the_text_of_an_id_is_its_words(real_wordnet):
    by_id, by_name = (build_graph([n], wordnet=real_wordnet) for n in ("n02444819", "otter"))
    assert text_vectors(by_id) == pytest.approx(text_vectors(by_name))
