import subprocess
import sys

from graphfsl import CategoryGraph
from knowledge.common.download import Download


def test_build_then_ask(cli, dump, wordnet_folder, write, tmp_path, ids):
    names, out = write("Otter\nseal\nhammer\noter\n", "names.txt"), tmp_path / "graph.json"
    build = ("graph", names, "--conceptnet", dump, "--wordnet", wordnet_folder, "--out", out)
    report = cli.json(*build, "--plot", tmp_path / "graph.png")
    expected = {"name": "Otter", "conceptnet": "/c/en/otter", "wordnet": ids["otter"]}
    assert report["classes"][0].items() >= expected.items()
    assert report["classes"][3]["wordnet"] is None
    assert report["unmatched"] == report["isolated"] == ["oter"]
    assert report["edges"] == len(CategoryGraph.load(out).edges)
    assert (tmp_path / "graph.png").read_bytes().startswith(b"\x89PNG")
    summary = cli(*build).out
    assert "swims and plays" in summary and "oter: did you mean otter?" in summary
    assert "Otter -IsA-> mammal <-IsA- seal" in cli("graph", out, "--why", "otter", "seal").out
    assert cli.json("graph", out, "--nearest", "seal")["nearest"][0]["name"] == "Otter"
    assert "Give a source" in cli.error("graph", names)


def test_a_data_set_brings_its_own_knowledge_and_torch_stays_out(tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "graphfsl", "graph", "glyphs"]
    finished = subprocess.run(
        [*command, "--out", tmp_path / "g.json"], capture_output=True, text=True, check=True
    )
    assert "torch" not in finished.stderr
    assert CategoryGraph.load(tmp_path / "g.json").origins == ["attributes", "edges"]


def test_download_says_the_size_first(cli, monkeypatch, tmp_path):
    def offline(*arguments, **options):
        raise OSError

    monkeypatch.setattr("pooch.retrieve", offline)
    message = cli.error("download", "conceptnet")
    assert message.index("498 MB") < message.index("manual copy")
    monkeypatch.setattr(Download, "fetch", lambda self: tmp_path / self.name)
    assert cli("download", "wordnet").out.strip() == str(tmp_path / "wordnet.zip")
